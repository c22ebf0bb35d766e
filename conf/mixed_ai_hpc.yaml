# Simulation, training on GPUs and on-demand inference on one cluster. All of it is synthetic.
# The search asks what prompt on-demand starts cost the batch jobs; the report gives every class of job.
version: 1

machine: machines/mixed.yaml

workloads:
  - name: ai-and-hpc
    generate: {jobs: 30000, machine_size: 256} # so that the widest job fits on the GPU nodes
    load: 0.5
    add:
      gpus: {share: 0.2, amount: 0.25, per: processor, by: application}
      burst_buffer: {share: 0.1, amount: [8G, 64G], per: processor, by: application}
      on_demand: {share: 0.2, max_size: 64, max_limit: 2h}
      classes: true

policy: class-aware

space:
  order.capability: {low: 0, high: 1d}
  order.gpu: {low: 0, high: 1d}
  backfill.grace: {low: 1, high: 2h, log: true}
  backfill.capability: {low: 0, high: 2}
  backfill.capacity: {low: 0, high: 4}
  backfill.gpu: {low: 0, high: 4}

objectives: [mean_wait_on_demand, mean_wait, lost_work]

baselines:
  - easy
  - {name: class-aware, backfill: easy, label: on-demand first}
  - class-aware

search: {trials: 150}
