# A light job between two heavy ones on 342 nodes: who gains from random placement, and what hybrid placement saves.
# The victim replays AMG's measured matrix, which it finds under $SCHEDLAB_DATA. The other two are synthetic.
# schedlab sweep conf/bully.yaml; see docs/findings/networks.md.
version: 1

mix:
  topology: dragonfly:p=3,a=6,h=3
  jobs:
    amg: {skeleton: matrix, sizes: comm/amg_p2p_size.csv, counts: comm/amg_p2p_count.csv, steps: 20}
    stencil: {skeleton: stencil, ranks: 125, size: 8K, rounds: 3, background: true}
    exchange: {skeleton: many-to-many, grid: 10x10, size: 4K, rounds: 3, background: true}
replay: {seeds: 5}

space:
  mix.jobs.amg.scale: [0.005, 0.05]
  mix.routing: [ugaln, min]
  mix.placement: [contiguous, random-node, hybrid]

search: {sampler: grid}
