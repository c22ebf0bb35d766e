# Orders for a dynamic workflow. Every run has a window, and so the machine, to itself. The expected ranks are learned
# from 20 earlier runs; oracle-rank is told the hidden graph and the run times, to show what that would be worth.
version: 1

workloads:
  - workflow: {file: workflows/screening.yaml, runs: 200, every: 2d, history: 20}
machine: {size: 48}
periods: {train: 0.5, window: 1d}

policy: first-fit
space:
  order: [fcfs, sjf, ljf, random, category, expected-rank]

objectives: [makespan]
baselines: [first-fit, catbatch, oracle-rank]

search:
  sampler: grid
  held_out: all

ensemble: {verdict: 0} # the runs are independent, and a replica could put two into one window
