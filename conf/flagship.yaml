# Everything at once on Theta's 2022 jobs: make flagship. docs/findings/flagship.md has the results, and says which inputs are real.
# The log, the prices and the failures lie under $SCHEDLAB_DATA.
version: 1

workloads:
  - trace: theta-2022
    add: {users: 200, bbsched: S2} # SYNTHETIC: the log names no users, and no requests for the burst buffer

machine: {size: 4360, pools: {burst_buffer: 500T}} # the buffer is assumed, as in machines/theta-bb.yaml

power: {node_watts: 300, spread: 0.3, idle_watts: 100, cpu_bound: 0.7, cap: 1.5e+6} # assumed
price:
  file: energy/DE-LU_prices_2023.csv
  zone: Europe/Berlin
  log_zone: UTC+7 # as in prices.yaml
  repeat: true # the replay lasts longer than a year
failures:
  log: failures/LA-UR-05-7318-failure-data-1996-2005.csv.xz
  system: 18
checkpoint: {cost: 1m, node_bytes: 8G} # assumed; at Daly's interval
io: {bandwidth: 210G, node_bandwidth: 128M, fraction: 0.05} # assumed
interference: # assumed. The coefficients are a fit for ugaln, stated so that a new calibration moves no result.
  {topology: theta, fraction: 0.2, sharing: 0.145, queueing: 23.2, blocking: 1.45}

ensemble: {search: 4, length: 8w, verdict: 10} # few and short, since every effect is on and some policies search

objectives: [mean_wait, energy_cost, lost_work]
constraints:
  - {metric: max_wait, max: 1.25, relative_to: wfp}

baselines: # all but the second plan with predicted run times
  - {label: wfp, name: wfp, estimate: quantile}
  - {label: wfp on limits, name: wfp}
  - {label: easy, name: easy, estimate: quantile}
  - {label: deadline, name: deadline, estimate: quantile}
  - {label: sjf, name: sjf, estimate: quantile}
  - {label: random-agent, name: random-agent, estimate: quantile}
  # These search at every pass, behind WFP's order where they keep one.
  - {label: bbsched, name: bbsched, order: wfp3, estimate: quantile}
  - {label: power-cap, name: power-cap, order: wfp3, estimate: quantile}
  - {label: price-aware, name: price-aware, order: wfp3, estimate: quantile}
  - {label: mcts, name: mcts, order: wfp3, estimate: quantile, backfill: {iterations: 16, depth: 20, wait: 1, slowdown: 0}}
  - {label: predictive, name: predictive, order: wfp3, estimate: quantile, backfill.scenarios: 1}

training:
  every_agent: {observation: effects, settings: {estimate: quantile}, episodes: 8, episode_jobs: 1024, validations: 6}
  agents:
    - {name: es, reward: mean_wait, updates: 70}
    - {name: morl, reward: [mean_wait, energy_cost, lost_work], penalty: 1.5, updates: 50}

# The tuned policy also has levers that the others leave alone: nodes, frequency, switching off and checkpoints.
policy:
  {name: easy, estimate: quantile, throttle: dvfs, power.off_watts: 10, power.boot_time: 5m, power.boot_watts: 200}
space:
  order: [wfp3, fcfs, sjf, deadline]
  backfill.order: [queue, sjf]
  estimate.risk: {low: 0.01, high: 0.3, log: true}
  place: [first-fit, fault-aware, contiguous]
  throttle.dear: {low: 0.7, high: 1}
  power.off_after: {low: 5m, high: 1d, log: true}
  checkpoint.interval: [daly, 30m, 1h, 2h]
search: {trials: 150}
