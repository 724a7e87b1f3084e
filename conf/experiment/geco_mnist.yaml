# @package _global_
# GECO on MNIST's digits 0 to 4 against 5 to 9, from 10,000 images.
defaults:
  - override /optimizer: geco
  - override /regularizer: l2
  - override /model: polynomial
  - override /dataset: mnist
  - _self_
dataset:
  positive: [0, 1, 2, 3, 4]
  limit: 10000
model:
  width: 30
regularizer:
  l2:
    weight: 0.01
train:
  epochs: 31  # the affine part, then a round for each unit
