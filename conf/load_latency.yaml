# Load-latency curves of four routings on a dragonfly of 72 nodes, under two synthetic patterns of traffic.
# schedlab sweep conf/load_latency.yaml; docs/findings/networks.md has the results.
version: 1

network:
  topology: dragonfly:p=2,a=4,h=2
  warmup: 5000
  cycles: 10000
replay: {seeds: 3}

space:
  network.traffic: [uniform, adversarial]
  network.routing: [min, valn, ugalg, par]
  network.load: [0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9]

objectives: [accepted_throughput]

search: {sampler: grid}
