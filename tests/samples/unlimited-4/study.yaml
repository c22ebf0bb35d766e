workloads: [{trace: log.sacct}]
machine: {size: 16}
space: {order: [fcfs, sjf, wfp3]}
objectives: [mean_wait]
baselines: [easy]
search: {sampler: random, trials: 1}
tracking: {enabled: false}
