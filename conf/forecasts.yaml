# What forecasts are worth to a look-ahead: a grid of `predictive` with and without them, beside one that knows the arrivals.
# schedlab sweep conf/forecasts.yaml; docs/findings/schedulers.md has the results.
version: 1

workloads: [kth-sp2, ctc-sp2, sdsc-sp2, theta-2022]

replay: {seeds: 3}

periods:
  train: 0.6

policy: predictive

space:
  backfill.forecast: [0, 1]

objectives: [mean_bounded_slowdown, p99_wait, max_wait]

baselines:
  - easy
  - wfp
  - sjf
  - {name: easy, backfill: oracle-predictive, label: true arrivals}
  # The defaults were chosen with forecasts. Without them, these settings did best on the training period.
  - {name: predictive, backfill.forecast: 0, backfill.then: queue, backfill.wait: 3, backfill.backlog: 100, label: tuned without}

search:
  sampler: grid
  held_out: all

ensemble: {verdict: 0} # each replica would add minutes
