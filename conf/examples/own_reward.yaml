# Does an agent learn to favour jobs with GPUs? Only those that have the feature can tell them from the others.
version: 1

plugins: [own_reward.py]

workloads:
  - generate: {jobs: 4000, machine_size: 64, load: 0.9}
    add: {gpus: {amount: 1, share: 0.3, per: job}}

training:
  every_agent: {observation: jobs, window: 16, hidden: [8], updates: 15, episodes: 8, episode_jobs: 200, validations: 5}
  agents:
    - {name: es, label: seeing, reward: gpu_wait, features: [has_gpus]}
    - {name: es, label: per-job, reward: gpu_hours_waited, features: [has_gpus]}
    - {name: es, label: blind, reward: gpu_wait}

objectives: [gpu_wait]

baselines: [easy, sjf]
