# How much should a job's cores count beside its GPUs?
version: 1

plugins: [gpu_area.py]

workloads:
  - generate: {jobs: 2000, machine_size: 256, load: 0.7}
    add: {gpus: {amount: [1, 8], share: 0.4, per: job}}

machine:
  pools: {gpus: 16}

policy: {name: easy, order: gpu_area}

space:
  order.cores_per_gpu: [4, 16, 64]

objectives: [mean_bounded_slowdown, max_wait]

baselines: [easy, sjf]

search: {sampler: grid}
