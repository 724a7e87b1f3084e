seed: 0
train:
  epochs: 20
  tokens: null
  steps: 20
  batch_size: full
  eval_every: 2
  precision: float32
  deterministic: false
  debug: false
  optimum: auto
  checkpoint_every: auto
  width: auto
  shard: auto
  stream: false
  running_statistics: false
  metric: auto
  keep: last
  limit_lr: false
  clip: null
  accumulate: null
  micro_batch_size: null
  average: null
  patience: null
  init_from: null
  eval_examples: null
  parameterization: standard
  base_width: null
  base_depth: null
  base_heads: null
  per_job: 16
optimizer:
  _target_: sgd
  lr: 0.0176
  lyapunov: false
  search:
    lr:
      low: 0.01
      high: 3.0
schedule:
  _target_: cosine
  steps: auto
  warmup: 0
  warmup_fraction: null
  floor: 0.0
  check:
  - optimizer=sgd
regularizer: {}
dataset:
  _target_: quadratic
  eigenvalues: null
  dim: 10
  condition: 300.0
  noise: 0.001
format: 4
