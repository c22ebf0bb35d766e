# theta-bb.yaml with twice the SSD on half of its nodes, for the workloads `add: {bbsched: S5}` to S7. The buffer and the
# larger SSDs are assumed. See docs/models/windows.md.
version: 1

nodes: # the smaller first, so that first-fit placement spares the larger
  ssd-128: {count: 2180, memory: 192G, ssd: 128G}
  ssd-256: {count: 2180, memory: 192G, ssd: 256G}

pools:
  burst_buffer: 500T

partitions: # a job goes to the first that takes it; the wider it is, the longer it may run
  capability: {min_size: 802, max_time: 24h}
  up-to-12h: {min_size: 640, max_time: 12h}
  up-to-9h: {min_size: 384, max_time: 9h}
  up-to-6h: {min_size: 256, max_time: 6h}
  up-to-3h: {min_size: 128, max_time: 3h}
  other: {} # the logs also hold debug jobs and reservations; remove this to set them aside

maintenance: # alternate Mondays; which ones is assumed
  - {start: 2017-01-09 15:00, duration: 8h, every: 2w}
