# @package _global_
# A narrow ReLU network of depth 5 on MNIST's digits 0 to 4 against 5 to 9.
defaults:
  - override /model: mlp
  - override /dataset: mnist
  - _self_
dataset:
  positive: [0, 1, 2, 3, 4]
model:
  hidden: [32, 32, 32, 32]
  init_scale: 1.4
train:
  epochs: 20
