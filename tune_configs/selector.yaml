# prrl tune selector DATA... --judged FILE -o SWEEP
# prrl clean DATA... --config SWEEP/best.yaml -o RUN
target: selector
trials: 20

# Settings of `prrl clean` for every trial, such as `method: paper` or `judge.enabled: false`.
settings: {}

# With only `policy.*`, the label model and the judge's scores are computed once for all trials.
space:
  policy.learning_rate: {low: 0.003, high: 1, log: true}
  policy.pull: {low: 0, high: 4}
  policy.tau: {low: 0.1, high: 1}
  policy.updates: [4, 8, 16]
  policy.samples: [2, 3, 4]
