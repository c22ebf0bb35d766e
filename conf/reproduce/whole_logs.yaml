# Backfilling with and without predictions, on four whole logs of the Parallel Workloads Archive.
version: 1

workloads: [kth-sp2, sdsc-sp2, ctc-sp2, sdsc-blue]

replay: {unknown_limit: runtime, overrun: false} # as in the simulators of the papers

periods: {train: 1} # nothing is searched

baselines:
  - easy
  - easy-sjbf
  - easy++
  - {name: easy++, estimate: oracle, label: easy++ with oracle}
  - {name: easy++, estimate: regression, label: easy++ with regression}
  - {name: easy++, backfill.order: queue, label: easy with last-two}
