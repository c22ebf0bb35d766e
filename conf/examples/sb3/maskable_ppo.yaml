# How does an agent from Stable-Baselines3 compare with the heuristics, on jobs that it was not trained on?
# Install sb3-contrib, and then run in this folder:
#   python train.py
#   schedlab sweep maskable_ppo.yaml --workers 2
version: 1

plugins: [maskable_ppo.py]

workloads:
  - generate: {jobs: 8000, machine_size: 128, load: 0.85}

periods:
  train: 0.6 # train.py sees only this share of the time

policy: maskable_ppo

objectives: [mean_bounded_slowdown, max_wait]

baselines:
  - wfp
  - easy
  - sjf
  - {name: random-agent, backfill.window: 16, backfill.starvation: 1d, label: random} # the same choices, untrained
