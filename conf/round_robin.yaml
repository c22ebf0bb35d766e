# Preferential round robin in its proven case: one processor, and jobs that come all at once. On one processor the
# lower bound is the optimum, so response_ratio is the competitive ratio. The predictions are an oracle's, with noise.
# schedlab sweep conf/round_robin.yaml; docs/findings/schedulers.md has the results.
version: 1

workloads:
  - workflow: {file: workflows/bag.yaml, runs: 20, every: 60d}

machine: {size: 1, preemption: {saves_every: 0}}

policy: {name: round-robin, order.predictor: oracle}

space:
  order.predictor.error: [0, 1, 2, 4, 10]
  backfill.trust: [0.1, 0.5, 0.9, 1]

objectives: [response_ratio]
baselines:
  - fcfs
  - {name: round-robin, order: fcfs, backfill.trust: 0, label: plain round robin}

search: {sampler: grid, held_out: all}
