seed: 0
train:
  epochs: 30
  steps: 4
  batch_size: 128
  eval_every: null
  precision: float32
  optimum: auto
  checkpoint_every: auto
  width: auto
  shard: auto
  stream: false
  per_job: 16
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
  - 3
  activation: relu
  init_scale: 1.0
dataset:
  _target_: learnlab.data.tabular.Csv
  path: table.csv
  test_path: null
  target: null
  columns: null
  ignore: []
  categorical: []
  missing: refuse
  decimal: auto
  encoding: utf-8
  separator: auto
  quotes: auto
  header: auto
  skip_lines: []
  test_skip_lines: []
  task: auto
  scale_target: false
  validation: 0.1
  test: null
  split_seed: 0
  limit: null
  positive: null
  normalize: standard
  max_gb: 4
