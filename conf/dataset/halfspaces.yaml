# @package _global_
# Synthetic: an intersection of hidden halfspaces, on Gaussian inputs.
dataset:
  _target_: learnlab.data.synthetic.halfspaces.Halfspaces
  count: 4
  dim: 30
  rows: 20000
  test_rows: 4000
  data_seed: 0
  random_labels: false  # shuffles the labels, so that no rule is left
  validation: 0.1
  split_seed: 0
  limit: null
  normalize: none
train:
  epochs: 15
