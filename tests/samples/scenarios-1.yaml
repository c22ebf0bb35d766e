version: 1
site:
  log: site-folder-1
  set: {order.age: 500}
copies: 2
scenarios:
  unchanged:
  own-conf: {slurm_conf: site-folder-1/slurm.conf, slurm_dumps: site-folder-1/qos.txt}
  short-jobs: {partitions: {DEFAULT: {MaxTime: 30}}, refused: reject}
  by-size: {slurm: {PriorityWeightJobSize: 5000}}
  busier: {demand: 1.5}
