# @package _global_
# Least squares on all monomials up to a degree.
defaults:
  - override /optimizer: null
  - override /regularizer: l2
  - override /loss: null
  - _self_
model:
  _target_: learnlab.lectures.solvers.monomials.Monomials
  degree: 2  # 2^(depth - 1) covers the square networks of that depth
regularizer:
  l2:
    weight: 1.0e-6
    search:
      weight: {low: 1.0e-8, high: 10.0}
train:
  steps: 1
  batch_size: full
  precision: float64
