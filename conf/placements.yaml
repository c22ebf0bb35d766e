# Every placement over Theta's 2022 jobs. How the jobs communicate is SYNTHETIC, so its share of their time is swept.
# schedlab sweep conf/placements.yaml; docs/findings/networks.md has the results.
version: 1

workloads: [theta-2022]

periods:
  train: 1 # nothing is tuned

replay:
  seeds: 2 # each draws other patterns, classes and nodes

interference:
  topology: theta
  local_bandwidth: 0.33 # 5.25 and about 4.7 GiB/s, beside a node's 16
  global_bandwidth: 0.29
  sharing: 0.145 # a fit for ugaln, stated so that another calibration leaves these results alone
  queueing: 23.2
  blocking: 1.45

policy: wfp

space:
  interference.fraction: [0.1, 0.3, 0.5]
  place: [first-fit, contiguous, random-node, random-router, random-group, hybrid, interference-aware]
  place.patience: {choices: [0, 1h], when: {place: interference-aware}}

objectives: [interference_delay, mean_response, heavy_interference_slowdown, light_interference_slowdown]

baselines:
  - {name: wfp, interference.fraction: 0, label: no communication}

search: {sampler: grid}

ensemble: {verdict: 0} # each replica would cost as much as the whole study
