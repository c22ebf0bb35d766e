# CosmoFlow beside a 3D halo exchange on 1,056 nodes, under PAR and Q-adaptive, at a twentieth of the published sizes.
# schedlab sweep conf/cosmoflow_halo.yaml; see docs/findings/networks.md.
version: 1

mix: # a cycle is the 5.12 ns that a flit of 128 bytes takes at 25 GB/s
  topology: dragonfly:p=4,a=8,h=4
  flit_bytes: 128
  cycle_ns: 5.12
  packet_flits: 4
  buffer_flits: 120
  output_flits: 120
  injection_vcs: 1
  speedup: 4
  router_delay: 4
  credit_delay: 0
  node_latency: 2
  local_latency: 6
  global_latency: 59
  detour_bias: 0
  placement: random-node
  scale: 0.05
  jobs:
    cosmoflow: {skeleton: cosmoflow, ranks: 528, size: 1126000, compute: 5.16ms, rounds: 2, algorithm: tree}
    halo: {skeleton: stencil, ranks: 528, size: 576000, rounds: 30}
replay: {seeds: 3}

space:
  mix.routing: [par, q-adaptive]

search: {sampler: grid}
