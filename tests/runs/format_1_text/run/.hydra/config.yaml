seed: 0
train:
  epochs: 1
  steps: 4
  batch_size: 4
  eval_every: 500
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
  eval_examples: 256
  per_job: 16
optimizer:
  _target_: learnlab.optimizers.preconditioned.adam.AdamW
  lr: 0.001
  b1: 0.9
  b2: 0.999
  eps: 1.0e-08
  weight_decay: 0.01
  spare_vectors: false
  search:
    lr:
      low: 0.0001
      high: 0.1
    b1:
      low: 0.5
      high: 0.98
      scale: complement
    weight_decay:
      low: 0.001
      high: 1.0
schedule:
  _target_: learnlab.schedules.Constant
regularizer: {}
loss:
  _target_: learnlab.losses.Automatic
model:
  _target_: learnlab.models.transformer.Transformer
  layers: 1
  heads: 1
  width: 4
  dropout: 0.0
  patch: auto
  pretrained: null
  check:
  - model.layers=1
  - model.width=16
  - model.heads=2
dataset:
  _target_: learnlab.data.tokens.corpus.Corpus
  path: folder
  pattern: '*'
  encoding: utf-8
  context: 4
  stride: null
  tokenizer: auto
  validation: 0.05
  test: 0.05
  limit: null
