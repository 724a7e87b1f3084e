# @package _global_
# L2 logistic regression on all of MNIST (digit < 5, unit rows, weight 1/n), solved by SDCA.
defaults:
  - override /optimizer: sdca
  - override /regularizer: l2
  - override /model: linear
  - override /dataset: mnist
  - _self_
dataset:
  positive: [0, 1, 2, 3, 4]
  normalize: unit_norm
  validation: 0.0
model:
  bias: false
regularizer:
  l2:
    weight: 1.6666666666666667e-05
train:
  epochs: 15
  batch_size: 1
  precision: float64
