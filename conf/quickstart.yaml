# Tune a scheduler for less slowdown and a shorter maximum wait at once.
# docs/guide/studies.md describes every key. For a real log: schedlab sweep conf/quickstart.yaml --trace kth-sp2
version: 1

workloads:
  - generate: {jobs: 20000, machine_size: 256, load: 0.7}

# Trials are scored on resampled copies of the first 60% of the time. Results are reported on the rest, and resampled
# copies of that show how sure a gain is. The key `ensemble` changes how many copies there are.
periods:
  train: 0.6

policy: deadline # a job ranks as if it had come later, by up to `horizon`; see docs/models/deadlines.md

space:
  order.horizon: {low: 8h, high: 6d, log: true}
  order.limit: {low: 0.5, high: 1.5} # how much short limits are favoured
  order.size: {low: 0.8, high: 1.5} # narrow jobs
  order.wide: {low: -13, high: -9.5} # and the widest ones, which would otherwise wait longest
  backfill: [deadline, easy]
  backfill.depth: {low: 1, high: 3, when: {backfill: easy}}

objectives: [mean_bounded_slowdown, max_wait]

constraints:
  - {metric: max_wait, max: 2, relative_to: easy}

baselines: [easy, conservative, sjf, wfp, f1]

search:
  trials: 150
