# Theta's jobs of 2022 at Germany's day-ahead prices of 2023. docs/findings/effects.md has the results.
# The log has no power data, so the jobs' power is SYNTHETIC and the watts are assumed.
version: 1

workloads: [theta-2022]

power: {node_watts: 300, spread: 0.5, idle_watts: 100}

price:
  file: energy/DE-LU_prices_2023.csv # under $SCHEDLAB_DATA: hourly rows of a time and EUR/MWh
  zone: Europe/Berlin
  log_zone: UTC+7 # the log's clock is 6 hours ahead of its users', and their day is to be Berlin's
  repeat: true # the log and its last jobs take more than a year

policy: price-aware

space:
  backfill.greedy: [false, true]
  power.profiles: [learned, exact]

objectives: [energy_cost, mean_wait, max_wait]

baselines:
  - easy
  - {name: knapsack, backfill.patience: 20, label: knapsack}
  - {name: dvfs, throttle.frequency: 1, throttle.dear: 0.8, label: slower when dear}
  - {name: easy, power.off_after: 30m, power.off_watts: 10, power.boot_time: 5m, power.boot_watts: 200, label: switching off}

search: {sampler: grid, held_out: all}
