# @package _global_
# Gaussian kernel ridge on all of MNIST, by Nystrom with 6,000 centres, most of them hard examples.
defaults:
  - override /model: kernel_ridge
  - override /dataset: mnist
  - _self_
dataset:
  normalize: none
model:
  gamma: 0.02
  centres: 6000
  hard_centres: 4500
  tolerance: 0.03
regularizer:
  l2:
    weight: 1.0e-7
train:
  precision: float32
  eval_examples: 6000
