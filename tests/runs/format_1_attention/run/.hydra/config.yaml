seed: 0
train:
  epochs: 30
  steps: 2
  batch_size: 16
  eval_every: 2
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
  _target_: learnlab.optimizers.preconditioned.muon.Muon
  lr: 0.02
  beta: 0.95
  weight_decay: 0.0
  ns_steps: 5
  adam_lr: 0.001
  matrices: auto
  search:
    lr:
      low: 0.001
      high: 0.3
    beta:
      low: 0.7
      high: 0.99
      scale: complement
    weight_decay:
      low: 0.001
      high: 1.0
    adam_lr:
      low: 0.0001
      high: 0.1
schedule:
  _target_: learnlab.schedules.Constant
regularizer: {}
loss:
  _target_: learnlab.losses.Automatic
model:
  _target_: own_attention.Attending
  plain: false
dataset:
  _target_: learnlab.data.builtin.digits.Digits
  task: auto
  validation: 0.1
  test: 0.2
  split_seed: 0
  limit: 64
  positive: null
  normalize: standard
