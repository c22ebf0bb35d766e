# Do jobs that need much of a burst buffer gain from reservations of their own? With `extra: 0` this is EASY.
version: 1

plugins: [pool_reservation.py]

workloads:
  - generate: {jobs: 1500, machine_size: 128, load: 0.7}
    add: {burst_buffer: {amount: [1T, 8T], share: 0.3}}

machine:
  pools: {burst_buffer: 10T}

policy: {name: easy, backfill: reserve_pool}

space:
  backfill.extra: [0, 1, 4]

objectives: [mean_wait, max_wait]

baselines: [easy]

search: {sampler: grid}
