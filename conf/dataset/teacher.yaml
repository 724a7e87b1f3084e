# @package _global_
# Synthetic regression on a random ReLU, square or cubic network.
dataset:
  _target_: learnlab.data.synthetic.teacher.Teacher
  kind: relu  # relu, square or cubic
  units: 60
  dim: 150
  rows: 200000
  test_rows: 4000
  task: auto  # classification splits the outputs at their median
  data_seed: 0
  random_labels: false  # shuffles the labels, so that no rule is left
  validation: 0.1
  split_seed: 0
  limit: null
  normalize: none
train:
  epochs: 5
