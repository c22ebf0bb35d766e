# Ways of sharing a congested file system, on Mira's jobs with made-up phases of I/O.
# schedlab sweep conf/io_aware.yaml; docs/findings/effects.md has the results.
version: 1

workloads: [mira-2018]

io:
  bandwidth: 250G # Mira's
  node_bandwidth: 32M # 4 GiB/s for each 128 nodes
  period: 1h

space:
  io.fraction: [0.1, 0.2, 0.3]
  share: [fair, proportional, fcfs, max-util, min-inst-slowdown, min-aggr-slowdown, adaptive]

objectives: [mean_response, io_delay]

baselines:
  - {name: easy, label: no I/O, io.fraction: 0}

search: {sampler: grid, held_out: all}

ensemble: {verdict: 12} # few, since every point of the grid replays them
