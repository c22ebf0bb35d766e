# Every agent against the heuristics, a random agent and a tuned score: schedlab train conf/agents.yaml
# Each agent is one network for all three logs, as the tuned score is one setting. docs/findings/agents.md has the results.
version: 1

workloads: [kth-sp2, sdsc-sp2, theta-2022]

periods:
  train: 0.6

ensemble: {search: 8, verdict: 16} # half the defaults, since each of some 30 policies replays them

training:
  seeds: 2
  every_agent: {validations: 5}
  agents:
    - pg
    - a2c
    - ppo
    - dql
    - dras-pg
    - dras-dql
    - mrsch # it learns utilisation, and the others slowdown
    - {name: rlscheduler, episodes: 4}
    - {name: morl, updates: 80}
    - {name: es, updates: 100}

# The tuned score, under the constraint that es has too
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

baselines: [wfp, easy, sjf, f1, random-agent]
