# What malleable jobs gain, by their share and by what a resize costs. Their ranges and speed-up curves are synthetic.
# schedlab sweep conf/malleability.yaml; docs/findings/effects.md has the results.
version: 1

workloads: [kth-sp2]

periods:
  train: 0.6

replay:
  seeds: 5 # each draws other malleable jobs and curves

malleability: true

policy: malleable

space:
  malleability.share: [0.1, 0.5, 1]
  malleability.pause: [0, 60, 600]
  resize.payback: [1, 30]

objectives: [mean_response, max_wait]
baselines: [easy]

search:
  sampler: grid
  held_out: all

ensemble: {verdict: 8} # few, since each runs with every seed
