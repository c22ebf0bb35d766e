# Makespans over their lower bound, on made-up workflows. Every run has a window, and so the machine, to itself.
version: 1

workloads:
  - {name: roofline, workflow: {file: workflows/chains.yaml, runs: 40, every: 1d, speedup: {parallelism: 16}}}
  - {name: communication, workflow: {file: workflows/chains.yaml, runs: 40, every: 1d, speedup: {communication: 0.002}}}
  - {name: amdahl, workflow: {file: workflows/chains.yaml, runs: 40, every: 1d, speedup: {serial: 0.05}}}
  - name: general
    workflow: {file: workflows/chains.yaml, runs: 40, every: 1d, speedup: &general {serial: 0.02, communication: 0.001, parallelism: 32}}
  - {name: failing, workflow: {file: workflows/fork.yaml, runs: 40, every: 1d, mtbf: 200, speedup: *general}}
machine: {size: 48}
periods: {train: 1, window: 12h}
ensemble: {verdict: 0} # the rows are about single runs

policy: first-fit

objectives: [makespan_ratio]

baselines:
  - first-fit
  - catbatch
  - {name: moldable, allocate: roofline, label: roofline}
  - {name: moldable, allocate: communication, label: communication}
  - {name: moldable, allocate: amdahl, label: amdahl}
  - {name: moldable, label: general}
  - lpa-list
  - batch-list
  - multi-resource-graph
