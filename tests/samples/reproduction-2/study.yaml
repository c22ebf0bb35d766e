version: 1
workloads: {generate: {jobs: 1000, machine_size: 32, load: 0.9}}
power: {node_watts: 100}
baselines: [easy, sjf, {name: easy, power.cap: 1600, label: capped}]
