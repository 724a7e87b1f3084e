# @package _global_
# Synthetic: the parity of a few hidden bits among many.
dataset:
  _target_: learnlab.data.synthetic.parity.Parity
  bits: 3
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
