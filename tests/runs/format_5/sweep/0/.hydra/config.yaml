seed: 0
train:
  epochs: 30
  tokens: null
  steps: 4
  batch_size: 16
  eval_every: null
  precision: float32
  deterministic: false
  debug: false
  optimum: auto
  checkpoint_every: auto
  width: auto
  shard: auto
  stream: false
  running_statistics: false
  metric: loss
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
  lr: 0.01
  b1: 0.9
  b2: 0.999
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
  _target_: constant
regularizer: {}
loss:
  _target_: auto
model:
  _target_: linear
  bias: true
dataset:
  _target_: digits
  task: auto
  validation: 0.1
  test: 0.2
  split_seed: 0
  limit: 64
  positive: null
  normalize: standard
format: 4
