# What it costs to train one agent that sees the running jobs, and one that sees each node of a machine as large as Theta.
version: 1

workloads: [{generate: {jobs: 3000, machine_size: 4360}}]

ensemble: {search: 0, verdict: 0} # only the time of training is compared

training:
  seeds: 3
  every_agent: {published: true, updates: 60, validations: 1}
  agents:
    - {name: pg, label: per-job}
    - {name: pg, label: per-node, observation: nodes, slots: 4360}
