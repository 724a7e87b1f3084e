# @package _global_
# A diagonal quadratic with noisy gradients and known constants. It needs no model.
defaults:
  - override /model: null
  - override /loss: null
  - _self_
dataset:
  _target_: learnlab.workloads.quadratic.Quadratic
  eigenvalues: null  # if given, these replace dim and condition
  dim: 10
  condition: 300.0  # eigenvalues are spaced geometrically from 1/condition to 1
  noise: 0.001  # sigma: the noise's total variance is sigma^2
train:
  epochs: 300  # an epoch is one step here
  batch_size: full
