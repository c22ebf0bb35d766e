# Defences against failures on Theta, with the failures of LANL's system 18 laid over its nodes.
# schedlab sweep conf/resilience.yaml; docs/findings/effects.md has the results.
version: 1

workloads: [theta-2022]

failures:
  log: failures/LA-UR-05-7318-failure-data-1996-2005.csv.xz # under $SCHEDLAB_DATA
  system: 18
alarms: {precision: 0.7, recall: 0.7, lead: 30m}
checkpoint: {cost: 5m}

replay: {seeds: 3}

space:
  checkpoint.interval: [30m, 1h, 2h, 4h, 8h]

objectives: [mean_response, lost_work]

baselines:
  - {label: no checkpoints, checkpoint.interval: never, checkpoint.restart: 0}
  - {label: young, checkpoint.interval: young}
  - {label: daly}
  - {label: two levels, checkpoint.local_interval: daly}
  - {label: on alarms, checkpoint.on_alarm: true}
  - {label: spares, failures.spares: 8}
  - {label: placement, place: fault-aware}
  - {label: fault-aware, name: fault-aware}
  - {label: fault-aware with spares, name: fault-aware, failures.spares: 8}

search: {sampler: grid, held_out: all}

ensemble: {verdict: 8} # few, since each runs with every seed
