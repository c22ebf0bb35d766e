# MRSch and BBSched against their papers' baselines, on Theta with synthetic requests for a burst buffer.
# schedlab train conf/multi_resource.yaml; `schedlab reproduce` runs a part of it.
version: 1

workloads:
  - {name: S1, trace: theta-2022, add: {bbsched: S1}}
  - {name: S2, trace: theta-2022, add: {bbsched: S2}}
  - {name: S3, trace: theta-2022, add: {bbsched: S3}}
  - {name: S4, trace: theta-2022, add: {bbsched: S4}}

machine: machines/theta-bb.yaml

periods:
  train: 0.6

replay:
  seeds: 3 # for the policies that draw random numbers

training:
  seeds: 3
  every_agent: {overtaking_horizon: inf} # as in the papers
  agents:
    - {name: mrsch, updates: 150}
    - {name: mrsch, label: mrsch-far, updates: 150, horizon_weights: [0, 0, 0, 0.5, 0.5, 1]} # the original horizons
    - {name: pg, label: scalar-rl, published: true, observation: resources, window: 10, slots: 8, reward: goal, updates: 300}

objectives: [mean_wait, mean_bounded_slowdown, utilization, pool_utilization]

baselines:
  - easy
  - bbsched
  - {name: knapsack, label: knapsack, backfill.patience: 50} # the weighted sum; forced starts as in bbsched
  - {name: binpack, label: binpack, backfill.patience: 50}
  - wfp
  - {name: bbsched, label: bbsched-wfp, order: wfp3}
  - {name: random-agent, label: random-agent, backfill.window: 10}
