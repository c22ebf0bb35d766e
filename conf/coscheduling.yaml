# Learnt pairing against EASY, blind pairing and an oracle, under three true models. The jobs' traits are synthetic.
# schedlab sweep conf/coscheduling.yaml; docs/findings/effects.md has the results.
version: 1

workloads: [kth-sp2]

periods:
  train: 0.6

replay:
  seeds: 5 # each draws other traits

contention: true

space:
  contention.model: [threshold, smooth, queueing]
  backfill: [coschedule, blind-coschedule, oracle-coschedule]

objectives: [mean_response, over_tolerance_rate]
baselines: [easy]

search:
  sampler: grid
  held_out: all

ensemble: {verdict: 8} # few, since each runs with every seed
