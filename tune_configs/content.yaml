# prrl tune content FRAMES [--gold FILE] -o SWEEP
# prrl content learn FRAMES --config SWEEP/best.yaml -o RUN
target: content
trials: 20
folds: 3

# Settings of `prrl content learn` for every trial, such as `frames.unit: /events/*`.
settings: {}

# The genetic search. Frames are labelled once for all trials.
space:
  search.population: {low: 8, high: 64, log: true}
  search.crossover: {low: 0, high: 0.8}
  search.migrants: {low: 0, high: 4}
  search.max_predicates: {low: 2, high: 16}
  search.test_cost: {low: 0.0001, high: 0.01, log: true}
