# How long should fair share remember?
version: 1

plugins: [fair_share.py]

workloads:
  - generate: {jobs: 2000, machine_size: 128, load: 0.85}

policy: {name: easy, order: fair_share}

space:
  order.half_life: [1h, 1d, 7d]

objectives: [mean_bounded_slowdown, max_wait]

baselines: [easy]

search: {sampler: grid}
