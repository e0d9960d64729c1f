# prrl tune classifier DATA... -o SWEEP
# prrl train DATA... --config SWEEP/best.yaml -o MODEL
target: classifier
trials: 20
folds: 3

# Settings of `prrl train` for every trial. Its default transformer needs minutes per fold on a CPU.
settings: {classifier.encoder: pcnn}

space:
  classifier.learning_rate: {low: 0.0003, high: 0.01, log: true}
  classifier.dropout: {low: 0.1, high: 0.7}
  classifier.adversarial: {low: 0, high: 0.5}
  classifier.hidden_size: [128, 230, 320]
  classifier.batch_bags: [25, 50, 100]
