seed: 0
train:
  epochs: 30
  steps: 20
  batch_size: 32
  eval_every: null
  precision: float32
  optimum: auto
  checkpoint_every: auto
  width: auto
optimizer:
  _target_: learnlab.optimizers.acc_sgd.AccSgd
  lr: 0.1
  c: 4.0
  alpha: 0.75
  t0: 0.0
  lyapunov: false
  search:
    lr:
      low: 0.003
      high: 1.0
    c:
      low: 0.5
      high: 16.0
schedule:
  _target_: learnlab.schedules.Constant
regularizer: {}
loss:
  _target_: learnlab.losses.Automatic
model:
  _target_: learnlab.models.mlp.Mlp
  hidden:
  - 8
  activation: relu
  init_scale: 1.0
dataset:
  _target_: learnlab.data.digits.Digits
  task: auto
  validation: 0.1
  test: 0.2
  split_seed: 0
  limit: 256
  positive: null
  normalize: standard
