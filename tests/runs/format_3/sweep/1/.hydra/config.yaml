seed: 0
train:
  epochs: 30
  steps: 4
  batch_size: 16
  eval_every: null
  precision: float32
  deterministic: false
  optimum: auto
  checkpoint_every: auto
  width: auto
  shard: auto
  stream: false
  running_statistics: false
  keep: last
  limit_lr: false
  clip: null
  accumulate: null
  average: null
  patience: null
  init_from: null
  eval_examples: null
  per_job: 16
optimizer:
  _target_: learnlab.optimizers.preconditioned.adam.Adam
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
schedule:
  _target_: learnlab.schedules.Constant
regularizer: {}
loss:
  _target_: learnlab.losses.Automatic
model:
  _target_: learnlab.models.mlp.Mlp
  hidden:
  - 4
  activation: relu
  init_scale: 1.0
dataset:
  _target_: learnlab.data.builtin.digits.Digits
  task: auto
  validation: 0.1
  test: 0.2
  split_seed: 0
  limit: 64
  positive: null
  normalize: standard
format: 2
