# @package _global_
# A small CNN with under 1% test error on MNIST.
defaults:
  - override /optimizer: adamw
  - override /schedule: cosine
  - override /model: cnn
  - override /dataset: mnist
  - _self_
model:
  pool: max
optimizer:
  lr: 0.003
  weight_decay: 0.05
schedule:
  warmup: 100
train:
  epochs: 6
