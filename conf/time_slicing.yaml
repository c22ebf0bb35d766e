# Preferential round robin on a parallel machine whose jobs can be suspended. The cost of resuming one is an assumption.
# schedlab sweep conf/time_slicing.yaml [--trace kth-sp2]; docs/findings/schedulers.md has the results.
version: 1

workloads:
  - generate: {jobs: 10000}

machine: {preemption: {saves_every: 0, restart: 1m}}

policy: {name: round-robin}

space:
  backfill.trust: {low: 0, high: 0.95}
  backfill.cycle: {low: 20m, high: 24h, log: true}
  order.predictor: [limit, last-two, quantile]
  order.by: [sjf, smallest-area]

# Restarts lengthen the run time that bounded slowdown divides by, so it would flatter short cycles.
objectives: [mean_response, max_wait]
baselines:
  - easy
  - easy++
  - sjf
  - {name: round-robin, order: fcfs, backfill.trust: 0, backfill.cycle: 2h, label: plain round robin}
  - {name: round-robin, backfill.trust: 1, label: predictions alone}

search: {sampler: nsga2, trials: 100, population: 20, in_flight: 64}
ensemble: {search: 0} # the findings quote a search on the real history
