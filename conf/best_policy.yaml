# Find a scheduler with far less slowdown than EASY, and about the same maximum wait, for any log:
#     schedlab sweep conf/best_policy.yaml --trace kth-sp2
# docs/findings/best-policy.md has the results.
version: 1

workloads:
  - generate: {jobs: 20000, machine_size: 256, load: 0.7}

periods:
  train: 0.6

policy: # the search begins with these settings
  name: deadline
  order.size: 1.6
  order.wide: -10.5

# The ranges keep the deadlines of wide jobs early, even if the training period has too few of them to show the need.
space:
  order.horizon: {low: 4h, high: 16d, log: true}
  order.bias: {low: -2, high: 0.8}
  order.limit: {low: 0.75, high: 1.75}
  order.size: {low: 0.8, high: 2.3}
  order.wide: {low: -15, high: -10.5}
  backfill.brief: {low: 10m, high: 3h, log: true}

# A 1% shorter maximum wait is worth 2% more slowdown.
objectives: [mean_bounded_slowdown, {metric: max_wait, weight: 2}]

constraints:
  - {metric: max_wait, max: 1.15, relative_to: easy}

baselines: [easy, wfp, deadline]

search:
  trials: 200
