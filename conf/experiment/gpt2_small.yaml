# @package _global_
# nanoGPT's recipe for GPT-2 124M, on 10 billion tokens of FineWeb. It needs a GPU; docs/language-models.md lists the departures.
defaults:
  - override /optimizer: adamw
  - override /schedule: cosine
  - override /model: transformer
  - override /dataset: fineweb
  - _self_
dataset:
  shards: 103
  context: 1024
model:
  layers: 12
  heads: 12
  width: 768
optimizer:
  lr: 6.0e-4
  b2: 0.95
  weight_decay: 0.1
  spare_vectors: true
schedule:
  warmup: 2000
  floor: 0.1
train:
  epochs: null
  tokens: 10_000_000_000
  batch_size: 480
  micro_batch_size: 20
  clip: 1.0
  eval_every: 1000
