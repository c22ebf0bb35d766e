# How do two agents from outside schedlab compare with the heuristics, and how long should the second remember?
version: 1

plugins: [numpy_agent.py]

workloads:
  - generate: {jobs: 2000, machine_size: 128, load: 0.85}

policy: recurrent

space:
  backfill.memory: [0.5, 0.9, 0.99]

objectives: [mean_bounded_slowdown, max_wait]

baselines: [wfp, easy, linear]

search: {sampler: grid}
