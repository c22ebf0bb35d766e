# Quality against prediction error, for several degrees of trust. The predictions are an oracle's, with made-up noise.
# schedlab sweep conf/trust.yaml [--trace kth-sp2]; docs/findings/schedulers.md has the results.
version: 1

workloads:
  - generate: {jobs: 20000}

replay: {seeds: 3}

policy: {estimate: oracle, order: trust}

space:
  estimate.error: [0, 0.5, 1, 2, 3, 4]
  order.trust: [0, 0.5, 0.9, 0.99, 1]

objectives: [mean_bounded_slowdown, max_wait]
baselines: [easy, sjf]

search: {sampler: grid, held_out: all}
