# How much waiting does a lower limit on the temperature cost, and does the order of the queue matter then?
version: 1

plugins: [cooling.py]

workloads:
  - generate: {jobs: 1500, machine_size: 128, load: 0.7}

cooling: {rise: 20}

policy: easy

space:
  cooling.limit: [34, 36, 38]
  order: [fcfs, sjf]

objectives: [mean_wait, throttled_time]

search: {sampler: grid}

baselines: [easy, {name: easy, cooling.rise: 0, label: ideal cooling}]
