# As best_policy.yaml, with short test runs. They assume that every job can be stopped and started again without harm.
#     schedlab sweep conf/best_policy_test_runs.yaml --trace kth-sp2
# docs/findings/best-policy.md has the results.
version: 1

workloads:
  - generate: {jobs: 20000, machine_size: 256, load: 0.7}

periods:
  train: 0.6

policy: # the search begins with these settings
  name: deadline
  test_runs: short
  test_runs.length: 5m
  test_runs.delay: 4h

space:
  order.horizon: {low: 4h, high: 16d, log: true}
  order.bias: {low: -2, high: 2}
  order.limit: {low: 0, high: 1.75}
  order.size: {low: 0.3, high: 2.7}
  order.wide: {low: -14, high: -1}
  test_runs.length: {low: 2m, high: 12m, log: true}

# A 1% shorter maximum wait is worth 0.7% more slowdown.
objectives: [mean_bounded_slowdown, {metric: max_wait, weight: 0.7}]

constraints:
  - {metric: max_wait, max: 1.15, relative_to: easy}

baselines: [easy, wfp, deadline]

search:
  trials: 120
