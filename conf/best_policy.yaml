# Find the scheduler with the least slowdown whose longest wait is no longer than EASY's, for any log:
#     schedlab sweep conf/best_policy.yaml --trace kth-sp2
# docs/findings/best-policy.md has the results. If your jobs can be restarted, add --set policy.test_runs=short
version: 1

workloads:
  - generate: {jobs: 20000, machine_size: 256, load: 0.7}

periods:
  train: 0.6

policy: deadline

space:
  order.horizon: {low: 4h, high: 16d, log: true}
  order.bias: {low: -2.4, high: 3.6}
  order.limit: {low: 0, high: 2.5}
  order.history: {low: -0.3, high: 1.5}
  order.size: {low: 0, high: 2.6}
  order.wide: {low: -18, high: -1}
  backfill.readiness: {low: 0.75, high: 12, log: true}
  backfill.brief: {low: 5m, high: 3h, log: true}

objectives: [mean_bounded_slowdown]

constraints:
  - {metric: max_wait, max: 0.95, relative_to: easy}

baselines: [easy, wfp, deadline]

search:
  trials: 200
