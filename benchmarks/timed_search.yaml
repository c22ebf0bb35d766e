# The search on which the suites driver and throughput time the platform. Each of its trials is one quick replay.
version: 1

workloads:
  - generate: {jobs: 20000, machine_size: 256, load: 0.7}

periods:
  train: 0.6 # the search sees the first 60% of the time; results are reported on the rest

policy:
  name: easy
  order: weighted # highest (1 + wait)^w * estimate^e * size^s first

space:
  order.wait: {low: 0, high: 3}
  order.estimate: {low: -3, high: 1}
  order.size: {low: -2, high: 2}
  order.starvation: {low: 2h, high: 14d, log: true}
  backfill.order: [queue, sjf, smallest-area]
  backfill.depth: {low: 1, high: 3}

objectives: [mean_bounded_slowdown, max_wait]

constraints:
  - {metric: max_wait, max: 2, relative_to: easy}

baselines: [easy, conservative, sjf, wfp, f1]

search:
  sampler: nsga2
  population: 50
  in_flight: 64
  trials: 500

ensemble: {search: 0, verdict: 0}
