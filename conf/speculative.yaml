# Speculative requests against asking for the maximum (easy) and for the mean. The run times here are synthetic, and each
# job states its law. With --trace kth-sp2 the laws are learned from each user's jobs. docs/findings/schedulers.md has the results.
version: 1

workloads:
  - generate: {jobs: 20000}
    load: 0.7
    add:
      runtimes:
        - {law: normal, mean: 8h, deviation: 2h, high: 20h}
        - {law: lognormal, mean: 3h, deviation: 2h, high: 24h}
        - {law: exponential, mean: 1h, high: 16h}
        - {law: pareto, low: 90m, shape: 3, high: 20h}

policy: speculative

space:
  estimate.beta: {low: 1, high: 100, log: true, points: 5}
  order: [fcfs, latest-submit]
  estimate.checkpoint: [inf, 1m]
  estimate.restart: {choices: [1m], when: {estimate.checkpoint: 1m}}

# Slowdown would count a stopped attempt as run time, and so flatter these policies.
objectives: [mean_response, max_wait]

baselines:
  - easy
  - {estimate: mean, correct: resubmit, label: mean then double}
  - {estimate: mean, correct: resubmit, correct.factor: inf, label: mean then limit}
  - {estimate: mean, label: mean with no stop}

search: {sampler: grid, held_out: all}

ensemble: {verdict: 12} # few, since every point of the grid replays them
