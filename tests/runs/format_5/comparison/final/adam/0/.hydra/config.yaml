seed: 1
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
  width: 1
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
  _target_: adam
  lr: 2.645
  b1: 0.95748
  b2: 0.96634
  eps: 1.0e-08
  search:
    lr:
      low: 0.0001
      high: 0.1
    b1:
      low: 0.5
      high: 0.98
      scale: complement
    b2:
      low: 0.9
      high: 0.999
      scale: complement
      adaptive_only: true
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
