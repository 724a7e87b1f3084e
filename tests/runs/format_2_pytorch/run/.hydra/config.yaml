seed: 0
train:
  epochs: 30
  tokens: null
  steps: 4
  batch_size: 16
  eval_every: 4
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
  _target_: theirs.py:AdamW
  lr: 0.01
  betas:
  - 0.9
  - 0.999
  eps: 1.0e-08
  weight_decay: 0.01
  amsgrad: false
  maximize: false
  foreach: null
  capturable: false
  differentiable: false
  fused: null
  beta1: null
  beta2: null
  search:
    lr:
      low: 0.0001
      high: 0.1
      expands:
      - low
      - high
    weight_decay:
      low: 0.001
      high: 1.0
      expands:
      - low
      - high
    beta1:
      low: 0.5
      high: 0.98
      scale: complement
      replaces: betas
      expands:
      - low
      - high
    beta2:
      low: 0.9
      high: 0.999
      scale: complement
      adaptive_only: true
      replaces: betas
      expands:
      - low
      - high
schedule:
  _target_: learnlab.schedules.Cosine
  steps: 8
  warmup: 0
  warmup_fraction: null
  floor: 0.0
  check:
  - optimizer=sgd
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
format: 3
