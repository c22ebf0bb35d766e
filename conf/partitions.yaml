# Blue Gene/Q's tori against MeshSched and CFCA, on Mira's jobs. Which jobs are sensitive is SYNTHETIC.
# schedlab sweep conf/partitions.yaml; docs/findings/effects.md has the results.
version: 1

workloads: [mira-2018]

periods:
  train: 1 # nothing is tuned

replay:
  seeds: 5 # each draws other sensitive jobs

midplanes: true

policy: wfp

space:
  midplanes.wiring: [mesh, cfca]
  midplanes.sensitive: [0.1, 0.2, 0.3, 0.4, 0.5]
  midplanes.mesh_overhead: {choices: [0.1, 0.2, 0.3, 0.4, 0.5], when: {midplanes.wiring: mesh}}

objectives: [mean_response, loss_of_capacity, utilization]

baselines:
  - {name: wfp, label: torus}
  - {name: wfp, midplanes: false, label: any nodes}

search: {sampler: grid}

ensemble: {verdict: 0} # each replica would cost as much as the whole study
