# Search the predictor, its correction, the order and the backfill order together, for one log at a time.
# Unlike in predictions.yaml, reservations rest on the predictions too.
# schedlab sweep conf/predictions_in_plans.yaml --trace ctc-sp2; docs/findings/schedulers.md has the results.
version: 1

workloads: [kth-sp2]

periods:
  train: 0.6

policy: {name: easy, order: weighted}

space:
  estimate: [limit, last-two, trip, regression, quantile]
  estimate.risk: {low: 0.02, high: 0.8, when: {estimate: quantile}}
  estimate.over: {low: 1.0e-5, high: 1, log: true, when: {estimate: regression}}
  correct: [limit, stepwise, doubling]
  order.wait: {low: 0, high: 3}
  order.estimate: {low: -3, high: 1}
  order.size: {low: -2, high: 2}
  order.starvation: {low: 2h, high: 14d, log: true}
  backfill.order: [queue, sjf, smallest-area]

objectives: [mean_bounded_slowdown]

constraints:
  - {metric: max_wait, max: 1.25, relative_to: easy}

baselines: [easy, easy-sjbf, easy++, wfp]

search: {sampler: tpe, trials: 300}
ensemble: {search: 0} # the findings quote a search on the real history
