seed: 0
train:
  epochs: 30
  steps: 20
  batch_size: 16
  eval_every: null
  precision: float32
  optimum: auto
  checkpoint_every: auto
  width: auto
optimizer:
  _target_: learnlab.optimizers.sgd.Momentum
  lr: 0.05
  beta: 0.9
  nesterov: false
  search:
    lr:
      low: 0.003
      high: 1.0
    beta:
      low: 0.5
      high: 0.98
      scale: complement
schedule:
  _target_: learnlab.schedules.Constant
regularizer:
  l2:
    _target_: learnlab.regularizers.l2.L2
    weight: 0.0001
    search:
      weight:
        low: 1.0e-06
        high: 0.01
loss:
  _target_: learnlab.losses.Automatic
model:
  _target_: learnlab.models.resnet.ResNet
  channels:
  - 2
  - 4
  blocks: 1
dataset:
  _target_: learnlab.data.digits.Digits
  task: auto
  validation: 0.1
  test: 0.2
  split_seed: 0
  limit: 64
  positive: null
  normalize: standard
