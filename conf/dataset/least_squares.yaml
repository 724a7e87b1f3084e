# @package _global_
# Synthetic linear regression with a chosen condition number.
defaults:
  - override /model: linear
  - _self_
dataset:
  _target_: learnlab.data.synthetic.least_squares.LeastSquares
  rows: 1000
  dim: 10
  condition: 300.0  # of X'X, exactly when no rows are held out
  noise: 0.01  # the standard deviation of the noise on y
  data_seed: 0
  validation: 0.0
  split_seed: 0
  limit: null
  normalize: none  # standard would undo the conditioning
train:
  epochs: 50
