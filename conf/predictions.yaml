# Search the predictor, the order and the backfill order together, for one log at a time.
# schedlab sweep conf/predictions.yaml --trace ctc-sp2; docs/findings/schedulers.md has the results.
version: 1

workloads: [kth-sp2]

periods:
  train: 0.6

# Predictions drive the orders only. Reservations keep to the limits, so no job that outlives its guess delays one.
policy: {name: easy, order: predicted, order.by: weighted}

space:
  order.predictor: [limit, last-two, trip, regression, quantile]
  order.predictor.risk: {low: 0.1, high: 0.8, when: {order.predictor: quantile}}
  order.by.wait: {low: 0, high: 3}
  order.by.estimate: {low: -3, high: 0}
  order.by.size: {low: -2, high: 1}
  order.by.starvation: {low: 2h, high: 2d, log: true}
  backfill.order: [queue, smallest-area, predicted]
  backfill.order.by: {choices: [sjf, smallest-area], when: {backfill.order: predicted}}

objectives: [mean_bounded_slowdown]

constraints:
  - {metric: max_wait, max: 1.25, relative_to: easy}

baselines: [easy, easy-sjbf, easy++, wfp]

search: {sampler: tpe, trials: 300}
ensemble: {search: 0} # the findings quote a search on the real history
