# A grid: every classic order with three ways of backfilling, at two loads. Each point runs on the held-out period too.
version: 1

workloads:
  - generate: {jobs: 20000}
    load: [0.7, 0.85]

space:
  order: [fcfs, sjf, ljf, smallest-area, wfp3, unicep, f1, f2, f3, f4]
  backfill: [first-fit, easy, conservative]
  backfill.order: {choices: [queue, sjf], when: {backfill: easy}}

objectives: [mean_bounded_slowdown, max_wait]
baselines: [easy]

search:
  sampler: grid
  held_out: all
