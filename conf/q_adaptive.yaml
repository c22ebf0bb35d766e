# Q-adaptive routing against UGAL, PAR and VALn on 1,056 nodes, under two synthetic patterns of traffic.
# schedlab sweep conf/q_adaptive.yaml; docs/findings/networks.md has the results.
version: 1

network: # after the paper: a cycle is the 32 ns that a packet of 128 bytes takes at 4 GB/s
  topology: dragonfly:p=4,a=8,h=4
  cycle_ns: 32
  packet_flits: 1
  buffer_flits: 20
  output_flits: 20
  injection_vcs: 1
  speedup: 10
  router_delay: 1
  credit_delay: 0
  local_latency: 1
  global_latency: 9
  detour_bias: 0
  arrivals: periodic
  patience: 0 # a blocked node builds up no backlog
  warmup: 3125 # 100 microseconds
  cycles: 1563
replay: {seeds: 2}

space:
  network.traffic: [uniform, adversarial]
  network.routing: [q-adaptive, ugalg, ugaln, par, valn]
  network.load: [0.2, 0.45, 0.8, 1.0]

objectives: [accepted_throughput]

search: {sampler: grid}
