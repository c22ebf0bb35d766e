# Which weights treat the users most alike, without a longer mean wait than EASY's?
version: 1

plugins: [gini.py]

workloads:
  - generate: {jobs: 8000, machine_size: 256, load: 0.6, users: 20}

policy: {name: easy, order: weighted}

space:
  order.estimate: {low: -2, high: 1}
  order.size: {low: -1, high: 1}

objectives: [gini, max_wait]

constraints:
  - {metric: mean_wait, max: 1, relative_to: easy}

baselines: [easy, sjf]

search: {trials: 24}
