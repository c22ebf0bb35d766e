# Published claims, and how each is measured here: make reproduce. docs/reproduce.md has the keys and the table.
# No result is written in this file. Each `why` says what differs in the setting, and holds whatever the numbers.
version: 1

comparisons:
  - name: backfilling
    study: whole_logs.yaml
    every_row:
      metric: mean_bounded_slowdown
      basis: repository
      why: >-
        The same whole logs as Gaussier et al. (SC 2015), whose simulator schedules after every event and filters jobs a
        little differently. The interval is for other stretches of time, so here compare the two figures themselves.
    rows:
      - {method: EASY, of: easy, workload: kth-sp2, claim: 92.6}
      - {method: EASY, of: easy, workload: sdsc-sp2, claim: 87.9}
      - {method: EASY, of: easy, workload: ctc-sp2, claim: 49.6}
      - {method: EASY, of: easy, workload: sdsc-blue, claim: 36.5}
      - {method: SJBF, of: easy-sjbf, workload: kth-sp2, claim: 69.4}
      - {method: SJBF, of: easy-sjbf, workload: sdsc-sp2, claim: 84.9}
      - {method: SJBF, of: easy-sjbf, workload: ctc-sp2, claim: 30.0}
      - {method: SJBF, of: easy-sjbf, workload: sdsc-blue, claim: 19.8}
      - {method: True run times, of: easy++ with oracle, workload: kth-sp2, claim: 49.8}
      - {method: True run times, of: easy++ with oracle, workload: sdsc-sp2, claim: 56.8}
      - {method: True run times, of: easy++ with oracle, workload: ctc-sp2, claim: 17.6}
      - {method: True run times, of: easy++ with oracle, workload: sdsc-blue, claim: 13.2}
      - &easy-plus-plus
        method: EASY++
        of: easy++
        workload: kth-sp2
        claim: 63.5
        why: >-
          As for EASY, but a few bursts decide this mean. On CTC the authors' own figure moves from 26.5 to 85.8 with the
          rule of correction alone.
      - {<<: *easy-plus-plus, workload: sdsc-sp2, claim: 79.4}
      - {<<: *easy-plus-plus, workload: ctc-sp2, claim: 85.8}
      - {<<: *easy-plus-plus, workload: sdsc-blue, claim: 21.0}
      - method: Last two run times (Tsafrir et al., TPDS 2007)
        of: easy with last-two
        against: easy
        over: workloads
        claim: -0.25
        basis: recalled
        why: A mean over the four logs above, in the archive's present versions and with Gaussier's steps of correction.
      - &regression
        method: Regression (Gaussier et al., SC 2015)
        of: easy++ with regression
        against: easy
        over: workloads
        claim: -0.28
        basis: recalled
        why: >-
          The paper averages six logs, and chose its loss among thousands of variants. Here are four logs and one loss,
          chosen on the first 60% of three of them.
      - {<<: *regression, against: easy++, claim: -0.11}

  - name: trip
    study: estimates.yaml
    every_row:
      method: TRIP (Cluster 2017)
      basis: recalled
      why: >-
        The paper has Intrepid's and Mira's own logs, in which jobs have names. This extract of Mira's has none, so
        all of a user's jobs in a project count as similar. The fit is online here.
    rows:
      - {metric: estimate_accuracy, of: trip, claim: 0.8}
      - {metric: underestimation_rate, of: trip, claim: 0.05}
      - {metric: underestimation_rate, of: last-two, claim: [0.2, 0.5]}

  - name: f1
    study: short_sequences.yaml
    every_row:
      method: F1, as RLScheduler's authors ran it
      metric: mean_bounded_slowdown
      of: f1
      against: easy
      basis: repository
      why: They average ten random sequences of 1,024 jobs in their own simulator. Here every fortnight of the log counts.
    rows:
      - {workload: lublin-256, claim: -0.68}
      - {workload: sdsc-sp2, claim: -0.31}
      - {workload: hpc2n, claim: -0.44}

  - name: agents
    study: ../agents.yaml
    smaller:
      training.agents: [dras-pg, dras-dql, {name: rlscheduler, updates: 60}]
      replay.seeds: 1
      space: null
      search: null
      policy: wfp
      baselines: [wfp, easy, f1]
    every_row: {metric: mean_bounded_slowdown, workload: theta-2022, against: easy}
    rows:
      - &dras
        method: DRAS (IPDPS 2021)
        of: dras-pg
        claim: {up_to: -0.45}
        basis: abstract
        why: >-
          The claim is a best case over metrics, logs and baselines, and the metric is our choice. Here a far smaller
          network trains for seconds on three logs at once, and backfills by estimates where the authors' simulator uses true run times.
      - {<<: *dras, of: dras-dql}
      - {<<: *dras, of: dras-dql, against: wfp}
      - &rlscheduler
        method: RLScheduler (SC 2020)
        of: rlscheduler
        against: f1
        workload: sdsc-sp2
        claim: -0.64
        basis: repository
        why: >-
          The authors train on this log alone and score sequences of 1,024 jobs. Here one network serves three logs and
          runs the whole held-out period, where a job that is passed over can wait for months.
      - {<<: *rlscheduler, against: easy, claim: -0.75}

  - name: sem
    study: encodings.yaml
    smaller: {training.every_agent.updates: 8}
    rows:
      - method: SEM (JSSPP 2022)
        metric: training_seconds
        of: per-job
        against: per-node
        over: seeds
        claim: -0.89
        basis: recalled
        why: >-
          The claim is of training nine times as fast. Here the jobs are generated, the layers small and the
          updates counted out. This row alone is a timing, which includes compiling the learner and varies from run to run.

  - name: mrsch
    study: ../multi_resource.yaml
    smaller:
      training.agents:
        - {name: mrsch, updates: 60}
        - {name: pg, label: scalar-rl, observation: resources, window: 10, slots: 8, reward: goal, updates: 120}
      workloads: &two-demands
        - {name: S1, trace: theta-2022, add: {bbsched: S1}}
        - {name: S4, trace: theta-2022, add: {bbsched: S4}}
      replay.seeds: 1
      baselines: [easy, bbsched, {name: random-agent, label: random-agent, backfill.window: 10}]
    every_row:
      method: MRSch (Cluster 2022)
      metric: mean_wait
      of: mrsch
      workload: S4
      claim: {up_to: -0.48}
      basis: abstract
      why: >-
        The claim is a best case over metrics, workloads and baselines. Here the year of Theta is another, the demands
        and the buffer's size are synthetic, and a small network trains for under a minute.
    rows:
      - {against: easy, workload: S1}
      - {against: easy}
      - {against: bbsched}
      - {against: scalar-rl}
      - {against: random-agent, workload: S1, claim: null, basis: null, why: A control. It picks at random from the same window.}

  - name: bbsched
    study: ../multi_resource.yaml
    smaller:
      training: null
      workloads: *two-demands
      baselines: [easy, bbsched, {name: knapsack, label: knapsack, backfill.patience: 50}]
    every_row:
      method: BBSched (HPDC 2019)
      metric: mean_wait
      of: bbsched
      against: easy
      claim: {up_to: -0.41}
      basis: abstract
      why: >-
        Best cases on Cori and an earlier Theta. Here the demands and the buffer's size are synthetic, backfilling uses
        estimates, and the weighted sum, knapsack, is solved exactly.
    rows:
      - {workload: S1}
      - {workload: S4}
      - {workload: S4, against: knapsack, claim: {up_to: -0.2}, basis: recalled}

  - name: mcts
    study: tree_search.yaml
    smaller:
      baselines:
        - wfp
        - {name: mcts-cw, backfill.iterations: 32, label: mcts-cw}
        - {name: mcts-cu, backfill.iterations: 32, label: mcts-cu}
        - {name: mcts-cw, backfill.iterations: 0, label: random choice}
    every_row:
      method: MARS (Cluster 2026)
      against: wfp
      basis: repository
      why: >-
        MARS ran Theta's 2021 jobs with 15 s on 250 trees a decision, on a copy that knows true completions, and its
        policies finish different numbers of jobs. Here are 2022's, 32 iterations (64 at full size), estimates, and
        the same jobs for all.
    rows:
      - {metric: median_wait, of: mcts-cw, claim: -0.9, over: seeds}
      - {metric: mean_wait, of: mcts-cw, claim: 1.18}
      - {metric: utilization, of: mcts-cw, claim: -0.11, over: seeds}
      - {metric: mean_wait, of: mcts-cu, claim: -0.27}
      - {metric: median_wait, of: random choice, claim: -0.82, over: seeds}

  - name: speculative
    study: ../speculative.yaml
    set: # the policies that the rows need, as baselines
      space: null
      baselines:
        - easy
        - speculative
        - {name: speculative, estimate.checkpoint: 1m, estimate.restart: 1m, label: speculative with checkpoints}
    every_row:
      method: Speculative scheduling (Gainaru et al., ICPP 2019)
      metric: mean_response
      against: easy
      claim: [-0.25, -0.3]
      basis: abstract
      why: >-
        The jobs are synthetic. Here one that ends early frees its processors at once, so a long request wastes little,
        and a stopped attempt wastes all that it has not saved.
    rows: [{of: speculative}, {of: speculative with checkpoints}]

  - name: ten-runs
    probe: ten-runs
    every_row:
      method: Requests from ten earlier runs (Gainaru et al.)
      metric: excess_cost
      over: seeds
      claim: {at_most: 0.05}
      basis: abstract
      why: The laws' parameters, the costs and the way of fitting are ours. This is the mean over draws, which a few bad fits raise.
    rows: [{of: normal}, {of: exponential}]

  - name: trust
    probe: round-robin
    every_row:
      method: Preferential round robin (NeurIPS 2018)
      metric: ratio_to_optimum
      over: seeds
      basis: recalled
      why: A worst case, against 50 random jobs at trust 0.5 whose predicted order is exact or reversed.
    rows:
      - {of: exact, claim: {guarantee: 1.5}}
      - {of: reversed, claim: {guarantee: 4}}

  - name: workflows
    study: guarantees.yaml
    every_row:
      metric: makespan_ratio
      over: windows
      basis: recalled
      why: A worst case over all graphs, against made-up ones of 34 or 41 tasks on 48 processors.
    rows:
      - {method: Online moldable graphs (Perotin and Sun), of: roofline, workload: roofline, claim: {guarantee: 2.62}}
      - {method: Online moldable graphs (Perotin and Sun), of: communication, workload: communication, claim: {guarantee: 3.39}}
      - {method: Online moldable graphs (Perotin and Sun), of: amdahl, workload: amdahl, claim: {guarantee: 4.55}}
      - {method: Online moldable graphs (Perotin and Sun), of: general, workload: general, claim: {guarantee: 4.63}}
      - {method: LPA-List (Benoit et al.), of: lpa-list, workload: failing, claim: {guarantee: 6}}
      - method: Multi-resource graphs (ICPP 2021)
        of: multi-resource-graph
        workload: general
        claim: {guarantee: 5.16}
        basis: abstract
        why: A worst case for one resource. It is stated against the optimum, which may lie above the lower bound used here.
      - &resilient
        method: Resilient moldable scheduling (Benoit et al.)
        of: lpa-list
        workload: failing
        claim: {at_most: 1.6}
        basis: abstract
        why: The claim is the mean of the best variant over the authors' simulations. Here is one made-up set of tasks and one rate of errors.
      - {<<: *resilient, of: batch-list}

  - name: rigid-workflows
    study: guarantees.yaml
    set:
      workloads:
        - {name: chains, workflow: {file: workflows/chains.yaml, runs: 40, every: 1d}}
        - {name: failing, workflow: {file: workflows/fork.yaml, runs: 40, every: 1d, mtbf: 200}}
      baselines: [first-fit, catbatch]
    every_row: {metric: makespan_ratio, over: windows}
    rows:
      - method: List scheduling with failures (Benoit et al.)
        of: first-fit
        workload: failing
        claim: {guarantee: 2}
        basis: abstract
        why: A worst case, against 40 made-up rigid tasks on 48 processors.
      - method: CatBatch
        of: catbatch
        workload: chains
        claim: {guarantee: 8.09}
        basis: recalled
        why: The worst case for 34 tasks, against made-up chains that are no trap for a greedy list.
      - {method: CatBatch, of: catbatch, against: first-fit, workload: chains, why: A control on the same chains.}

  - name: power-capping
    study: ../power_capping.yaml
    set: {replay.seeds: 5, machine.partitions.all.max_size: 32768} # wider jobs never fit the cap
    smaller: {space.policy: [power-cap], space.power.profiles: [learned], baselines: [{name: easy, label: no cap}]}
    every_row:
      method: Power capping (Wallace et al., SC 2016)
      of: {policy: power-cap}
      at: {power.profiles: learned, power.cap: 3500000}
      over: seeds
      basis: recalled
      why: >-
        The paper has Mira's measured power. Here it is synthetic, and varies by just the applications that the learner
        tells apart. The caps are our choice, and jobs too wide for them are left out on both sides.
    rows:
      - {metric: power_accuracy, claim: 0.94}
      - &cap-costs
        metric: utilization
        against: no cap
        claim: {at_least: -0.01}
        why: >-
          The claim is a loss of about 1%. A replay keeps the logged arrivals, so utilisation falls only if work is left
          over at the period's end; the cost of a cap shows in the waits.
      - {<<: *cap-costs, at: {power.profiles: learned, power.cap: 3900000}}

  - name: price-aware
    study: ../prices.yaml
    set: # the paper's setting, as recalled
      workloads: [mira-2018]
      price: {off_peak: 1, peak: 3}
      power: {node_watts: 40, spread: 0.5, idle_watts: 10}
      baselines: [easy]
      replay.seeds: 5
    smaller: {space.power.profiles: [exact]}
    every_row:
      method: Price-aware scheduling (Yang et al., SC 2013)
      metric: energy_cost
      against: easy
      at: {power.profiles: exact}
      over: seeds
      claim: {up_to: -0.23}
      basis: abstract
      why: >-
        The paper's best case, on Mira; its other cases are recalled as 0.5 to 10%. Here the log is Mira's of 2018, power
        is synthetic and known exactly, idle nodes draw too, and a job is forced after 20 passes.
    rows: [{of: {backfill.greedy: false}}, {of: {backfill.greedy: true}}]

  - name: io-aware
    study: ../io_aware.yaml
    smaller: {space.io.fraction: [0.1, 0.3], space.share: [fair, max-util, adaptive], baselines: []}
    every_row:
      method: I/O-aware scheduling (Zhou et al., Cluster 2015)
      metric: mean_response
      of: {share: adaptive}
      against: {share: fair}
      claim: {at_most: -0.3}
      basis: abstract
      why: >-
        The paper has Blue Gene/Q's recorded I/O. Here it is synthetic and takes the given share of the jobs' time, and
        the baseline shares bandwidth by max-min fairness.
    rows:
      - {at: {io.fraction: 0.1}}
      - {at: {io.fraction: 0.1}, of: {share: max-util}}
      - {at: {io.fraction: 0.3}}

  - name: daly
    probe: one-long-job
    every_row:
      method: Daly's checkpoint interval
      metric: time_per_work
      of: daly
      over: seeds
      basis: recalled
      why: >-
        The claim is Daly's model worked out for a failure every 4 hours, checkpoints and restarts of 10 minutes, and
        repairs of one. The engine replays one long job in that same setting.
    rows:
      - {claim: 1.418}
      - {against: young, claim: lower}

  - name: fault-aware
    study: ../resilience.yaml
    set: # the policies that the rows need, as baselines
      space: null
      baselines:
        - {label: daly}
        - {label: placement, place: fault-aware, place.memory: 0, alarms.recall: 0.1}
        - {label: fault-aware, name: fault-aware}
    every_row: {against: daly, claim: lower, basis: abstract}
    rows:
      - method: Placement by weak predictions (Oliner et al., 2004)
        metric: lost_work
        of: placement
        over: seeds
        why: >-
          The paper reports gains from a predictor of 10% accuracy on Blue Gene/L; here that is the recall. LANL's
          failures are laid over Theta's jobs, of which the large ones need nearly every free node.
      - method: Moving jobs before failures (FARS)
        metric: mean_response
        of: fault-aware
        basis: recalled
        why: The predictor is emulated, with a recall and a precision of 0.7, and the costs of checkpoints and moves are assumed.

  - name: sensors
    probe: sensors
    every_row: {over: seeds, basis: abstract}
    rows:
      - &void
        method: Void search (Berrocal et al., Cluster 2014)
        metric: sensitivity
        of: void
        claim: {up_to: 1}
        why: >-
          The paper has Mira's sensors. These are generated, every reading of a fault counts from its faint start, and
          the default threshold favours specificity.
      - {<<: *void, metric: specificity, claim: {at_least: 0.7}}
      - method: Detection among peers (Yu and Lan, TPDS)
        metric: sensitivity
        of: peers
        against: mahalanobis
        claim: higher
        why: The baseline is not the paper's, and the generator favours peers, since a group's nodes have exactly the same load.

  - name: corruption
    probe: bit-flips
    every_row:
      method: Partial replication (Berrocal et al., Euro-Par 2016)
      of: half replicated
      over: seeds
      claim: 1
      basis: abstract
      why: >-
        The claim is a recall like that of full duplication, which is 1, at about half its overhead. The paper simulates
        explosions, and this is the heat equation. A harmful flip moves its value by over 0.0001 of the largest.
    rows: [{metric: recall}, {metric: harmful_recall}]

  - name: coscheduling
    study: ../coscheduling.yaml
    smaller: {space.contention.model: [threshold], space.backfill: [coschedule, blind-coschedule], replay.seeds: 3}
    every_row:
      method: Co-scheduling
      metric: mean_response
      of: {backfill: coschedule}
      at: {contention.model: threshold}
      why: The idea is published without an algorithm or a result. The design is ours, and the jobs' traits on KTH are synthetic.
    rows: [{against: easy}, {against: {backfill: blind-coschedule}}]

  - name: malleability
    study: ../malleability.yaml
    smaller: {space.malleability.share: [0.5], space.malleability.pause: [60], space.resize.payback: [30], replay.seeds: 3}
    rows:
      - method: Malleable jobs
        metric: mean_response
        of: {malleability.share: 0.5}
        at: {malleability.pause: 60, resize.payback: 30}
        against: easy
        why: The controller is our design, and the jobs' ranges and speed-ups on KTH are synthetic.

  - name: forecasts
    study: ../forecasts.yaml
    smaller: {replay.seeds: 1, baselines: []}
    rows:
      - method: Planning with forecasts
        metric: mean_bounded_slowdown
        of: {backfill.forecast: 1}
        against: {backfill.forecast: 0}
        over: workloads
        why: The idea is published without an algorithm or a result. This is our look-ahead with and without its forecasts, on four logs.

  - name: q-adaptive-uniform
    study: ../q_adaptive.yaml
    smaller:
      network.topology: dragonfly:p=3,a=6,h=3
      space.network.traffic: [uniform]
      space.network.routing: [q-adaptive, ugalg, par]
      space.network.load: [0.8, 1.0]
    every_row: &q-adaptive
      method: Q-adaptive routing
      of: {network.routing: q-adaptive}
      over: seeds
      basis: abstract
      why: >-
        Best cases over loads, patterns and rival routings on 1,056 nodes. Here the loads are fixed beforehand and times
        are whole cycles of 32 ns. The routers learn until they have settled. The default budget has 342 nodes.
    rows:
      - &throughput
        metric: accepted_throughput
        against: {network.routing: ugalg}
        at: {network.traffic: uniform, network.load: 1.0}
        claim: {up_to: 0.105}
      - {<<: *throughput, against: {network.routing: par}}
      - {<<: *throughput, metric: mean_latency, at: {network.traffic: uniform, network.load: 0.8}, claim: {up_to: -0.81}}

  - name: q-adaptive-adversarial
    study: ../q_adaptive.yaml
    smaller:
      network.topology: dragonfly:p=3,a=6,h=3
      space.network.traffic: [adversarial]
      space.network.routing: [q-adaptive, valn]
      network.detour_bias: null # only UGAL and PAR read it
      space.network.load: [0.45, 1.0]
    every_row: {<<: *q-adaptive, against: {network.routing: valn}}
    rows:
      - {metric: accepted_throughput, at: {network.traffic: adversarial, network.load: 1.0}, claim: {up_to: 0.03}}
      - {metric: mean_latency, at: {network.traffic: adversarial, network.load: 0.45}, claim: {up_to: -0.75}}

  - name: cosmoflow
    study: ../cosmoflow_halo.yaml
    smaller: {mix.topology: "dragonfly:p=2,a=4,h=2", mix.jobs.cosmoflow.ranks: 36, mix.jobs.halo.ranks: 36}
    every_row:
      method: Q-adaptive beside a halo exchange (Kang et al.)
      among: {job: cosmoflow}
      of: {mix.routing: q-adaptive}
      over: seeds
      basis: repository
      why: >-
        The claims are read from the authors' plot, for 1,056 nodes. Here messages and computation are a twentieth as
        long, the routers first learn until they have settled, and the allreduce is assumed. The default budget has 72
        nodes.
    rows:
      - {metric: comm_time, against: {mix.routing: par}, claim: -0.19}
      - {metric: comm_slowdown, claim: 1.05}
      - {metric: comm_slowdown, of: {mix.routing: par}, claim: 1.22}

  - name: bully
    study: ../bully.yaml
    smaller: {space.mix.jobs.amg.scale: [0.005], space.mix.routing: [ugaln]}
    every_row:
      method: The bully effect (SC 2016)
      metric: comm_time
      of: {mix.placement: random-node}
      against: {mix.placement: contiguous}
      at: {mix.routing: ugaln, mix.jobs.amg.scale: 0.005}
      over: seeds
      basis: abstract
      why: >-
        The paper replays three applications' traces on a larger machine. Here AMG's measured matrix, scaled down until
        it is light, runs between two synthetic jobs on 342 nodes.
    rows:
      - {among: {job: amg}, claim: higher}
      - {among: {job: stencil}, claim: lower}
      - method: Hybrid placement (SC 2016)
        among: {job: amg}
        of: {mix.placement: hybrid}
        against: {mix.placement: random-node}
        claim: lower

  - name: dragonfly-plus
    study: ../dragonfly_plus.yaml
    smaller: {space.mix.jobs.target.skeleton: [uniform, broadcast]}
    every_row:
      method: Interference on Dragonfly+ (Kang et al.)
      metric: mean_comm_slowdown
      over: seeds
      claim: lower
      basis: abstract
      why: >-
        The claims are that isolation helps and that one-to-all patterns resist, on 3,456 nodes. Here are 324 nodes and
        assumed sizes, and a broadcast goes down a tree, where delays add up.
    rows:
      - of: {mix.placement: contiguous}
        against: {mix.placement: random-node}
        at: {mix.jobs.target.skeleton: uniform, mix.jobs.target.size: 256}
      - &one-to-all
        of: {mix.jobs.target.skeleton: broadcast}
        against: {mix.jobs.target.skeleton: uniform}
        at: {mix.placement: random-node, mix.jobs.target.size: 256}
      - {<<: *one-to-all, at: {mix.placement: random-node, mix.jobs.target.size: 8192}}

  - name: variability
    study: ../variability.yaml
    set: {baselines: [{name: wfp, label: first-fit}]}
    rows:
      - method: Slowdown on a full Theta
        metric: neighbor_slowdown
        among: {utilization: [0.95, 1]}
        of: first-fit
        over: seeds
        claim: {up_to: 1.21}
        basis: abstract
        why: >-
          The claim is of the worst of several applications, measured on the real machine. This is the mean over all jobs,
          by the link-load model, with synthetic patterns that communicate for an assumed 30% of the time.

  - name: partitions
    study: ../partitions.yaml
    smaller: {space.midplanes.sensitive: [0.1], space.midplanes.mesh_overhead: {choices: [0.1], when: {midplanes.wiring: mesh}}}
    every_row:
      method: Relaxed Blue Gene/Q partitions (Zhou et al.)
      metric: mean_response
      of: {midplanes.wiring: cfca}
      against: torus
      at: {midplanes.sensitive: 0.1}
      claim: {up_to: -0.6}
      basis: recalled
      why: >-
        Best cases on other months of Mira. Here the shapes of the boxes are assumed and the sensitive jobs drawn, and
        utilisation cannot rise above the load that the log offers.
    rows:
      - {}
      - {of: {midplanes.wiring: mesh}, at: {midplanes.sensitive: 0.1, midplanes.mesh_overhead: 0.1}}
      - {metric: utilization, over: seeds, claim: {up_to: 0.17}}
