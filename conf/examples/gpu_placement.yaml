# How many cores should be kept free for each free GPU?
version: 1

plugins: [gpu_placement.py]

workloads:
  - generate: {jobs: 1500, machine_size: 128, load: 0.7}
    add: {gpus: {amount: 1, share: 0.4, per: job}}

machine:
  nodes:
    gpu: {count: 4, cores: 16, gpus: 4, shared: true}
    cpu: {count: 4, cores: 16, shared: true}

policy: {name: easy, place: keep_gpus_usable}

space:
  place.cores_per_gpu: [1, 2, 4]

objectives: [mean_bounded_slowdown]

baselines: [easy, {name: easy, place: best-fit}]

search: {sampler: grid}
