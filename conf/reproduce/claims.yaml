# Published claims, and how each is measured here: make reproduce. docs/findings/published-claims.md has the table.
# No result is written in this file. Each `why` says what differs in the setting, and holds whatever the numbers.
# Each verdict replica has a seed of its own, so a comparison that has replicas needs only one `replay.seeds`.
version: 1

comparisons:
  - name: backfilling
    study: whole_logs.yaml
    smaller: {ensemble.verdict: 16}
    every_row:
      metric: mean_bounded_slowdown
      basis: repository
      why: >-
        These are the same whole logs as in Gaussier et al. (SC 2015). Their simulator schedules after every event, and
        filters jobs a little differently. The interval describes other stretches of time, so compare the two figures
        directly.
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
          The setting is as for EASY, but a few bursts of jobs decide this mean. On CTC, the authors' own figure moves
          from 26.5 to 85.8 when only the rule for correcting estimates changes.
      - {<<: *easy-plus-plus, workload: sdsc-sp2, claim: 79.4}
      - {<<: *easy-plus-plus, workload: ctc-sp2, claim: 85.8}
      - {<<: *easy-plus-plus, workload: sdsc-blue, claim: 21.0}
      - method: Last two run times (Tsafrir et al., TPDS 2007)
        of: easy with last-two
        against: easy
        claim: -0.25
        basis: recalled
        why: >-
          Our figure is the geometric mean over the four logs above, in the archive's present versions. We recall the
          paper's as an arithmetic mean. Estimates are corrected in the steps of Gaussier et al.
      - &regression
        method: Regression (Gaussier et al., SC 2015)
        of: easy++ with regression
        against: easy
        claim: -0.28
        basis: recalled
        why: >-
          The paper averages six logs, arithmetically as we recall, and chose its loss function among thousands of
          variants. We take the geometric mean over four logs, with one loss function that was chosen on the first 60%
          of three of them.
      - {<<: *regression, against: easy++, claim: -0.11}

  - name: trip
    study: estimates.yaml
    smaller: {ensemble.verdict: 16, policy: easy++}
    every_row:
      method: TRIP (Cluster 2017)
      basis: recalled
      why: >-
        The paper uses the full logs of Intrepid and Mira, in which jobs have names. Our extract of Mira's log has no
        names, so all of a user's jobs in a project count as similar. We also fit the model online.
    rows:
      - {metric: estimate_accuracy, of: trip, claim: 0.8}
      - {metric: underestimation_rate, of: trip, claim: 0.05}
      - {metric: underestimation_rate, of: last-two, claim: [0.2, 0.5]}

  - name: f1
    study: short_sequences.yaml
    smaller: {ensemble.verdict: 16}
    every_row:
      method: F1, as RLScheduler's authors ran it
      metric: mean_bounded_slowdown
      of: f1
      against: easy
      basis: repository
      why: >-
        The authors average ten random sequences of 1,024 jobs in their own simulator. We use every two-week segment of
        the log.
    rows:
      - {workload: lublin-256, claim: -0.68}
      - {workload: sdsc-sp2, claim: -0.31}
      - {workload: hpc2n, claim: -0.44}

  - name: agents
    study: ../agents.yaml
    set: # the agents as published: on the real history, and with no bound on overtaking
      training.seeds: 3
      training.agents:
        - {name: dras-pg, published: true}
        - {name: dras-dql, published: true}
        - {name: rlscheduler, overtaking_horizon: inf}
      ensemble.search: 0
      space: null
      search: null
      policy: wfp
      baselines: [wfp, easy, f1]
    smaller:
      training.agents:
        - {name: dras-pg, published: true}
        - {name: dras-dql, published: true}
        - {name: rlscheduler, updates: 60, overtaking_horizon: inf}
      ensemble.verdict: 8
    every_row: {metric: mean_bounded_slowdown, workload: theta-2022, against: easy}
    rows:
      - &dras
        method: DRAS (IPDPS 2021)
        of: dras-pg
        claim: {up_to: -0.45}
        basis: abstract
        why: >-
          The claim is a best case over metrics, logs and baselines, and the metric here is our choice. Our network is
          far smaller, and trains for seconds on three logs at once. We backfill by estimates, whereas the authors'
          simulator uses true run times.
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
          The authors train on this log alone, and score sequences of 1,024 jobs. We train one network for three logs
          and score the whole held-out period, in which a job that is passed over can wait for months.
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
          The claim is that training is nine times as fast. We use generated jobs, small layers and a fixed number of
          updates. This is the only row that is a timing. It includes compiling the learner, and varies from run to run.

  - name: mrsch
    study: ../multi_resource.yaml
    set: {ensemble.search: 0} # the agents train on the real history, as published
    smaller:
      ensemble.verdict: 8
      training.agents:
        - {name: mrsch, updates: 60}
        - {name: pg, label: scalar-rl, published: true, observation: resources, window: 10, slots: 8, reward: goal, updates: 120}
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
        The claim is a best case over metrics, workloads and baselines. We use another year of Theta, with synthetic
        requests and an assumed buffer size. Our network is small, and trains for under a minute.
    rows:
      - {against: easy, workload: S1}
      - {against: easy}
      - {against: bbsched}
      - {against: scalar-rl}
      - {against: random-agent, workload: S1, claim: null, basis: null, why: This row is a control. The random agent chooses from the same window.}

  - name: bbsched
    study: ../multi_resource.yaml
    set: {training: null, ensemble.search: 0}
    smaller:
      ensemble.verdict: 16
      replay.seeds: 1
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
        The claims are best cases on Cori and on an earlier log of Theta. We use synthetic requests and an assumed
        buffer size, and backfill by estimates. Our weighted-sum baseline, knapsack, is solved exactly.
    rows:
      - {workload: S1}
      - {workload: S4}
      - {workload: S4, against: knapsack, claim: {up_to: -0.2}, basis: recalled}

  - name: mcts
    study: tree_search.yaml
    smaller:
      ensemble.verdict: 10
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
        MARS ran Theta's jobs of 2021, with 15 s on 250 trees for each decision. Its copy of the machine knows the true
        completion times, and its policies finish different numbers of jobs. We run the jobs of 2022 with 32 iterations
        (64 at full size). Our search knows only estimates, and all our policies finish the same jobs.
    rows:
      - {metric: median_wait, of: mcts-cw, claim: -0.9}
      - {metric: mean_wait, of: mcts-cw, claim: 1.18}
      - {metric: utilization, of: mcts-cw, claim: -0.11}
      - {metric: mean_wait, of: mcts-cu, claim: -0.27}
      - {metric: median_wait, of: random choice, claim: -0.82}

  - name: speculative
    study: ../speculative.yaml
    set: # the policies that the rows need, as baselines
      space: null
      ensemble.verdict: 32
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
        Our jobs are synthetic. A job that ends early frees its processors at once, so a long request wastes little,
        whereas a stopped attempt wastes all the work that it has not saved.
    rows: [{of: speculative}, {of: speculative with checkpoints}]

  - name: ten-runs
    probe: ten-runs
    every_row:
      method: Requests from ten earlier runs (Gainaru et al.)
      metric: excess_cost
      over: seeds
      claim: {at_most: 0.05}
      basis: abstract
      why: >-
        We chose the parameters of the distributions, the costs and the method of fitting. Our figure is the mean over
        random samples, which a few bad fits raise.
    rows: [{of: normal}, {of: exponential}]

  - name: trust
    probe: round-robin
    every_row:
      method: Preferential round robin (NeurIPS 2018)
      metric: ratio_to_optimum
      over: seeds
      basis: recalled
      why: >-
        The claim is a worst case. We run 50 random jobs at a trust of 0.5, with predictions that give either the exact
        order or its reverse.
    rows:
      - {of: exact, claim: {guarantee: 1.5}}
      - {of: reversed, claim: {guarantee: 4}}

  - name: workflows
    study: guarantees.yaml
    every_row:
      metric: makespan_ratio
      over: windows
      basis: recalled
      why: The claim is a worst case over all graphs. We run synthetic graphs of 34 or 41 tasks on 48 processors.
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
        why: >-
          The claim is the worst case for one resource. It is relative to the optimum, which may lie above the lower
          bound that we use.
      - &resilient
        method: Resilient moldable scheduling (Benoit et al.)
        of: lpa-list
        workload: failing
        claim: {at_most: 1.6}
        basis: abstract
        why: >-
          The claim is the mean of the best variant over the authors' simulations. We run one synthetic set of tasks at
          one error rate.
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
        why: The claim is a worst case. We run 40 synthetic rigid tasks on 48 processors.
      - method: CatBatch
        of: catbatch
        workload: chains
        claim: {guarantee: 8.09}
        basis: recalled
        why: >-
          The claim is the worst case for 34 tasks. We run synthetic chains, which are not built to trap greedy list
          scheduling.
      - {method: CatBatch, of: catbatch, against: first-fit, workload: chains, why: This row is a control on the same chains.}

  - name: power-capping
    study: ../power_capping.yaml
    set: {machine.partitions.all.max_size: 32768} # wider jobs never fit the cap
    smaller:
      ensemble.verdict: 16
      space.policy: [power-cap]
      space.power.profiles: [learned]
      baselines: [{name: easy, label: no cap}]
    every_row:
      method: Power capping (Wallace et al., SC 2016)
      of: {policy: power-cap}
      at: {power.profiles: learned, power.cap: 3500000}
      basis: recalled
      why: >-
        The paper uses Mira's measured power. Ours is synthetic, and varies between exactly the applications that the
        learner tells apart. We chose the caps, and leave jobs that are too wide for them out of both runs.
    rows:
      - {metric: power_accuracy, claim: 0.94}
      - &cap-costs
        metric: utilization
        against: no cap
        claim: {at_least: -0.01}
        why: >-
          The claim is a loss of about 1%. A replay keeps the logged arrivals, so utilisation falls only if work is left
          over at the end of the period. The cost of a cap shows in the waits instead.
      - {<<: *cap-costs, at: {power.profiles: learned, power.cap: 3900000}}

  - name: price-aware
    study: ../prices.yaml
    set: # the paper's setting, as recalled
      workloads: [mira-2018]
      price: {off_peak: 1, peak: 3}
      power: {node_watts: 40, spread: 0.5, idle_watts: 10}
      baselines: [easy]
    smaller: {space.power.profiles: [exact], ensemble.verdict: 16}
    every_row:
      method: Price-aware scheduling (Yang et al., SC 2013)
      metric: energy_cost
      against: easy
      at: {power.profiles: exact}
      claim: {up_to: -0.23}
      basis: abstract
      why: >-
        The claim is the paper's best case, on Mira. We recall its other cases as 0.5 to 10%. We use Mira's log of 2018,
        with synthetic power that the scheduler knows exactly. Idle nodes draw power too, and a job is forced after
        being passed over 20 times.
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
        The paper uses I/O that was recorded on Blue Gene/Q. Ours is synthetic, and takes the stated fraction of the
        jobs' time. Our baseline shares the bandwidth by max-min fairness.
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
        The claim is the value of Daly's model for a failure every 4 hours, checkpoints and restarts of 10 minutes, and
        repairs of one minute. We replay one long job in the same setting.
    rows:
      - {claim: 1.418}
      - {against: young, claim: lower}

  - name: fault-aware
    study: ../resilience.yaml
    set: # the policies that the rows need, as baselines
      space: null
      replay.seeds: 1
      ensemble.verdict: 16
      baselines:
        - {label: daly}
        - {label: placement, place: fault-aware, place.memory: 0, alarms.recall: 0.1}
        - {label: fault-aware, name: fault-aware}
    every_row: {against: daly, claim: lower, basis: abstract}
    rows:
      - method: Placement by weak predictions (Oliner et al., 2004)
        metric: lost_work
        of: placement
        why: >-
          The paper reports gains on Blue Gene/L from a predictor with 10% accuracy, which we take as the recall. We
          replay Theta's jobs with LANL's failures, and Theta's large jobs need nearly every free node.
      - method: Moving jobs before failures (FARS)
        metric: mean_response
        of: fault-aware
        basis: recalled
        why: >-
          Our predictor is emulated, with a recall and a precision of 0.7. The costs of checkpoints and of moving jobs
          are assumed.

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
          The paper uses Mira's sensors, and our readings are generated. We count every reading of a fault from its
          faint beginning, and our default threshold favours specificity.
      - {<<: *void, metric: specificity, claim: {at_least: 0.7}}
      - method: Detection among peers (Yu and Lan, TPDS)
        metric: sensitivity
        of: peers
        against: mahalanobis
        claim: higher
        why: >-
          Our baseline is not the paper's. Our generator also favours this method, since all nodes of a group have
          exactly the same load.

  - name: corruption
    probe: bit-flips
    every_row:
      method: Partial replication (Berrocal et al., Euro-Par 2016)
      of: half replicated
      over: seeds
      claim: 1
      basis: abstract
      why: >-
        The claim is a recall close to that of full duplication, which is 1, at about half its overhead. The paper
        simulates explosions, and we solve the heat equation. A flip is harmful if it changes its value by over 0.0001
        times the largest value.
    rows: [{metric: recall}, {metric: harmful_recall}]

  - name: coscheduling
    study: ../coscheduling.yaml
    set: {replay.seeds: 1, ensemble.verdict: 32}
    smaller: {space.contention.model: [threshold], space.backfill: [coschedule, blind-coschedule]}
    every_row:
      method: Co-scheduling
      metric: mean_response
      of: {backfill: coschedule}
      at: {contention.model: threshold}
      why: >-
        The idea was published without an algorithm or a result. The design is ours, and the traits of KTH's jobs are
        synthetic.
    rows: [{against: easy}, {against: {backfill: blind-coschedule}}]

  - name: malleability
    study: ../malleability.yaml
    set: {replay.seeds: 1, ensemble.verdict: 32}
    smaller: {space.malleability.share: [0.5], space.malleability.pause: [60], space.resize.payback: [30]}
    rows:
      - method: Malleable jobs
        metric: mean_response
        of: {malleability.share: 0.5}
        at: {malleability.pause: 60, resize.payback: 30}
        against: easy
        why: The rules for resizing are our design. The size ranges and speed-ups of KTH's jobs are synthetic.

  - name: forecasts
    study: ../forecasts.yaml
    set: {replay.seeds: 1, ensemble.verdict: 10, baselines: []}
    rows:
      - method: Planning with forecasts
        metric: mean_bounded_slowdown
        of: {backfill.forecast: 1}
        against: {backfill.forecast: 0}
        why: >-
          The idea was published without an algorithm or a result. This row compares our look-ahead policy with and
          without its forecasts, by the geometric mean over four logs.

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
        The claims are best cases over loads, traffic patterns and rival routings, on 1,056 nodes. We fix the loads in
        advance, round times to cycles of 32 ns, and train the routers until they converge. The default budget uses 342
        nodes.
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
        We read the claims from the authors' plot, which is for 1,056 nodes. Our messages and computations are a
        twentieth as long, the routers first train until they converge, and the allreduce algorithm is assumed. The
        default budget uses 72 nodes.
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
        The paper replays the traces of three applications on a larger machine. We run AMG's measured matrix, scaled
        down until it is a light job, next to two synthetic jobs on 342 nodes.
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
        The claims are that isolation helps, and that one-to-all patterns suffer little interference, on 3,456 nodes. We
        use 324 nodes and assumed message sizes. Our broadcast goes down a tree, so its delays add up.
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
    set: {baselines: [{name: wfp, label: first-fit}], ensemble.verdict: 0}
    rows:
      - method: Slowdown on a full Theta
        metric: neighbor_slowdown
        among: {utilization: [0.95, 1]}
        of: first-fit
        over: seeds
        claim: {up_to: 1.21}
        basis: abstract
        why: >-
          The claim is for the worst of several applications, measured on the real machine. Our figure is the mean over
          all jobs in the link-load model, with synthetic patterns that communicate for an assumed 30% of the time.

  - name: partitions
    study: ../partitions.yaml
    set: {replay.seeds: 1, ensemble.verdict: 32}
    smaller:
      space.midplanes.sensitive: [0.1]
      space.midplanes.mesh_overhead: {choices: [0.1], when: {midplanes.wiring: mesh}}
      baselines: [{name: wfp, label: torus}]
    every_row:
      method: Relaxed Blue Gene/Q partitions (Zhou et al.)
      metric: mean_response
      of: {midplanes.wiring: cfca}
      against: torus
      at: {midplanes.sensitive: 0.1}
      claim: {up_to: -0.6}
      basis: recalled
      why: >-
        The claims are best cases on other months of Mira. We assume the shapes of the boxes, and draw the sensitive
        jobs at random. In a replay, utilisation cannot rise above the load that the log offers.
    rows:
      - {}
      - {of: {midplanes.wiring: mesh}, at: {midplanes.sensitive: 0.1, midplanes.mesh_overhead: 0.1}}
      - {metric: utilization, claim: {up_to: 0.17}}
