# How much neighbours slow Theta's jobs, by how full the machine is. How the jobs communicate is SYNTHETIC.
# schedlab sweep conf/variability.yaml; see "Slowdown against utilisation" in the report, and docs/findings/networks.md.
version: 1

workloads: [theta-2022]

replay:
  seeds: 2

interference:
  topology: theta
  local_bandwidth: 0.33 # 5.25 and about 4.7 GiB/s, beside a node's 16
  global_bandwidth: 0.29
  sharing: 0.145 # a fit for ugaln, stated so that another calibration leaves these results alone
  queueing: 23.2
  blocking: 1.45
  fraction: 0.3

policy: wfp # trial 0, on the lowest free nodes

objectives: [mean_neighbor_slowdown, mean_response]

baselines:
  - {name: wfp, place: random-node, label: random-node}
  - {name: wfp, place: random-group, label: random-group}
  - {name: wfp, place: hybrid, label: hybrid}
  - {name: wfp, place: interference-aware, label: interference-aware}

ensemble: {verdict: 8} # few, since each runs with every seed
