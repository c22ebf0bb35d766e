# ALCF's Mira, for the log mira-2018, which counts nodes. Any free nodes serve a job here: the rule of Blue Gene/Q that
# a job takes a block of the torus is not modelled. The queues' limits are assumed; the log does not name queues.
version: 1

nodes:
  bgq: {count: 49152, memory: 16G}

partitions:
  prod-capability: {min_size: 8192, max_time: 24h}
  prod-short: {min_size: 512, max_time: 6h}
  prod-long: {min_size: 512, max_time: 12h}
  other: {}
