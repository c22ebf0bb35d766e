# The strongest agent against a score that is tuned for the same single log. docs/findings/agents.md has the results.
# schedlab train conf/best_agent.yaml --trace sdsc-sp2
version: 1

workloads: [kth-sp2]

periods:
  train: 0.6

training:
  agents:
    - {name: es, updates: 300, validations: 6} # among many checkpoints, an early and lucky one would win

policy: {name: easy, order: weighted}
space:
  order.wait: {low: 0, high: 3}
  order.estimate: {low: -3, high: 1}
  order.size: {low: -2, high: 2}
  order.starvation: {low: 2h, high: 14d, log: true}
  backfill.order: [queue, sjf, smallest-area]
  backfill.depth: {low: 1, high: 3}
search: {trials: 100}

objectives: [mean_bounded_slowdown]
constraints:
  - {metric: max_wait, max: 1, relative_to: wfp}

baselines: [wfp, easy, sjf]
