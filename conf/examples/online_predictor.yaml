# Shortest job first on learned run times. What does it cost to predict only once an hour?
version: 1

plugins: [online_predictor.py]

workloads:
  - generate: {jobs: 1500, machine_size: 128, load: 0.85}

policy: {name: sjf, estimate: online_ridge, estimate.refit_after: 100}

space:
  estimate.batch_every: [0, 1h]

objectives: [mean_bounded_slowdown]

baselines: [easy, sjf]

search: {sampler: grid}
