# Fifty made-up jobs that are ready at once and need one processor each. All have the same limit, which tells nothing.
version: 1
start: open

tasks:
  open:
    runtime: 1
    then: {spawn: {job: 50}}
  job:
    runtime: [2m, 3m, 5m, 8m, 15m, 30m, 1h, 2h, 6h, 24h]
