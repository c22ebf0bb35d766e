# The front across wait, energy and lost work: Theta's 2022 jobs, German prices and the failures of a LANL system.
# schedlab sweep conf/three_way.yaml; docs/guide/effects.md has the results. Both files lie under $SCHEDLAB_DATA.
version: 1

workloads: [theta-2022]

power: {node_watts: 300, spread: 0.5, idle_watts: 100, cpu_bound: 0.7} # assumed
price:
  file: energy/DE-LU_prices_2023.csv
  zone: Europe/Berlin
  log_zone: UTC+7 # as in prices.yaml
  repeat: true # the replay lasts longer than a year
failures:
  log: failures/LA-UR-05-7318-failure-data-1996-2005.csv.xz
  system: 18
checkpoint: {cost: 5m} # assumed

policy: {name: easy, throttle: dvfs, power.off_watts: 10, power.boot_time: 5m, power.boot_watts: 200}

space:
  order: [fcfs, wfp3]
  place: [first-fit, fault-aware]
  throttle.frequency: {low: 0.8, high: 1}
  throttle.dear: {low: 0.7, high: 1}
  power.off_after: {low: 1m, high: 2d, log: true}
  checkpoint.interval: {low: 15m, high: 3h, log: true}

objectives: [mean_wait, energy_joules, lost_work]

baselines: [easy, wfp]

search: {sampler: nsga2, trials: 240, population: 24, in_flight: 24}
ensemble: {search: 0, verdict: 8} # the findings quote a search on the real history
