# How do three policies fare against EASY as the load rises? Every policy runs at every load, on both workloads.
version: 1

workloads:
  - {generate: {jobs: 12000, machine_size: 64, seed: 1}, name: small}
  - {generate: {jobs: 12000, machine_size: 256, seed: 2}, name: large}

periods: {train: 1} # nothing is tuned, so nothing is held out

space:
  workload.load: [0.5, 0.6, 0.7, 0.8] # an axis of the figures, which no search chooses
  policy: [conservative, wfp, sjf]

objectives: [mean_bounded_slowdown, max_wait]
baselines: [easy]

search: {sampler: grid}
