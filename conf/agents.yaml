# Every agent against the heuristics, a random agent and a tuned score: schedlab train conf/agents.yaml
# Each agent is one network for all three logs, as the tuned score is one setting. docs/findings/agents.md has the results.
version: 1

workloads: [kth-sp2, sdsc-sp2, theta-2022]

periods:
  train: 0.6

replay:
  seeds: 3 # for the policies that draw random numbers

training:
  seeds: 3
  agents:
    - pg # these six learn the reward capability, as in their papers
    - a2c
    - ppo
    - dql
    - dras-pg
    - dras-dql
    - mrsch # utilisation
    - {name: rlscheduler, updates: 100} # the rest learn slowdown
    - name: ppo
      label: ppo-slowdown
      reward: mean_bounded_slowdown
      network: kernel
      observation: history
      hidden: 16
      discount: 1
      horizon: 4h
      repeats: 4
      learning_rate: 0.003
      updates: 100
    - {name: morl, updates: 300}
    - {name: es, updates: 400, validations: 8}

# The tuned score, under the constraint that es has too
policy: {name: easy, order: weighted}
space:
  order.wait: {low: 0, high: 3}
  order.estimate: {low: -3, high: 1}
  order.size: {low: -2, high: 2}
  order.starvation: {low: 2h, high: 14d, log: true}
  backfill.order: [queue, sjf, smallest-area]
  backfill.depth: {low: 1, high: 3}
search: {sampler: tpe, trials: 600}

objectives: [mean_bounded_slowdown]
constraints:
  - {metric: max_wait, max: 1, relative_to: wfp}

baselines: [wfp, easy, sjf, f1, random-agent, knapsack, binpack, genetic]
