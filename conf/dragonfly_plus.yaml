# Four synthetic patterns, light and heavy, on three of a Dragonfly+'s nine groups or spread among its other traffic.
# schedlab sweep conf/dragonfly_plus.yaml; see docs/findings/networks.md.
version: 1

mix:
  topology: dragonfly+:p=6,leaves=6,spines=6,h=8,g=9
  routing: fpar
  jobs:
    target: {skeleton: uniform, ranks: 108, compute: 1us, rounds: 4}
    others: {skeleton: uniform, ranks: 216, size: 4K, rounds: 4, background: true}
replay: {seeds: 3}

space:
  mix.jobs.target.skeleton: [uniform, stencil, adversarial, broadcast]
  mix.jobs.target.size: [256, 8192]
  mix.placement: [contiguous, random-node]

search: {sampler: grid}
