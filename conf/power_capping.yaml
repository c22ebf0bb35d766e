# What a power cap costs on Mira, by policy and by what the scheduler knows. docs/findings/effects.md has the results.
# The log has no power data, so the jobs' power is SYNTHETIC and the watts are assumed.
version: 1

workloads: [mira-2018]

power: {node_watts: 70, spread: 0.3, idle_watts: 30}

space:
  power.cap: [3.5e+6, 3.9e+6]
  policy: [easy, power-cap]
  power.profiles: [learned, exact, peak]

objectives: [utilization, time_above_cap, unfinished_work]

baselines:
  - {name: easy, label: no cap}
  - {name: dvfs, throttle.frequency: 1, power.cap: 3.5e+6, label: dvfs at 3.5 MW}

search: {sampler: grid, held_out: all}
