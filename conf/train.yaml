# Train one agent for slowdown, with a maximum wait no longer than WFP's. docs/guide/training.md explains it.
# For a real log, or another agent: schedlab train conf/train.yaml --trace kth-sp2 --agent ppo
version: 1

workloads:
  - generate: {jobs: 20000, machine_size: 256, load: 0.8}

periods:
  train: 0.6 # results are reported on the last 40% of the time

training:
  validation: 0.25 # the last quarter of the training period chooses the checkpoint
  agents:
    - es

objectives: [mean_bounded_slowdown]

constraints:
  - {metric: max_wait, max: 1, relative_to: wfp}

baselines: [wfp, easy, sjf, f1, random-agent]
