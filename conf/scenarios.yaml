# Questions about the generated site beside this file. To ask them of your own site, name its folder instead:
#     schedlab whatif conf/example-site conf/scenarios.yaml
site: example-site

scenarios:
  two-more-a100-nodes:
    add_nodes: {like: a100, count: 2}
  higher-gpu-cap:
    qos: {normal: {MaxTRESPerUser: gres/gpu=16}}
  half-day-limit:
    partitions: {cpu: {MaxTime: "12:00:00"}}
  one-cpu-partition:
    merge: [cpu, short]
  more-gpu-work:
    demand: {factor: 1.2, jobs: gpu}
