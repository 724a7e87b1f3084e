seed: 0
train:
  epochs: auto
  tokens: null
  steps: 4
  batch_size: 128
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
  keep: last
  limit_lr: true
  clip: null
  accumulate: null
  micro_batch_size: null
  average: null
  patience: null
  init_from: null
  eval_examples: null
  per_job: 16
optimizer:
  _target_: learnlab.optimizers.accelerated.acc_sgd.AccSgd
  lr: 0.1
  c: 4.0
  plateau: null
  warmup: null
  alpha: 0.75
  t0: 0.0
  lyapunov: false
  search:
    lr:
      low: 0.003
      high: 1.0
    plateau:
      low: 3.0
      high: 3000.0
      replaces: c
    c:
      low: 0.5
      high: 16.0
schedule:
  _target_: learnlab.schedules.Constant
regularizer: {}
monitor:
  f1:
    _target_: learnlab.monitors.f1.F1
loss:
  _target_: learnlab.losses.Automatic
model:
  _target_: learnlab.models.linear.Linear
  bias: true
dataset:
  _target_: learnlab.data.files.tabular.Csv
  path: table.csv
  test_path: null
  target: null
  columns: null
  ignore: []
  categorical: []
  missing: fill
  no_label: null
  decimal: auto
  date_order: null
  encoding: utf-8
  separator: auto
  quotes: auto
  header: auto
  skip_lines: []
  test_skip_lines: []
  task: auto
  scale_target: auto
  validation: 0.1
  test: null
  split_seed: 0
  limit: null
  positive: null
  normalize: standard
  sparse: auto
  max_gb: 16
format: 2
