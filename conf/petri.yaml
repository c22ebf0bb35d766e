# Ways to keep a power cap, and checkpoint intervals, on the Petri net. Jobs, power and failures are synthetic.
# schedlab sweep conf/petri.yaml; docs/findings/effects.md has the results.
version: 1

petri: {spread: 0.5}

workloads:
  - generate: {jobs: 3000, machine_size: 256, load: 0.3}
replay: {seeds: 3}

power: {node_watts: 300, idle_watts: 100, cap: 70000}
failures: {node_mtbf: 30d, repair: 10m}
checkpoint: {cost: 5m}

space:
  petri.capping: [block, allocate, dvfs]
  checkpoint.interval: [20m, 1h, 3h, daly]

objectives: [mean_response, energy_joules, work_redone]

baselines:
  - {label: block with daly}
  - {label: no checkpoints, checkpoint: false}
  - {label: two levels, petri.global_every: 4}

search: {sampler: grid, held_out: all}
