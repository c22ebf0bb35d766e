# Tree search with MARS's rewards, and a random choice among its actions, against WFP on Theta.
version: 1

workloads: [theta-2022]

ensemble: {verdict: 16} # a replay takes seconds

policy: wfp

baselines:
  - wfp
  - mcts-cw
  - mcts-cu
  - {name: mcts-cw, backfill.iterations: 0, label: random choice}
