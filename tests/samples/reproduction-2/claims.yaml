version: 1
comparisons:
  - name: doubts
    study: study.yaml
    every_row: {metric: mean_wait, against: easy, why: A sample.}
    rows:
      - {method: A power cap, of: capped}
      - {method: Shortest first, of: sjf}
