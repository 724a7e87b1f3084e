# @package _global_
# 70,000 handwritten 28x28 digits.
dataset:
  _target_: learnlab.data.builtin.mnist.Mnist
  task: auto
  validation: 0.1
  test: null
  split_seed: 0
  limit: null
  positive: null
  normalize: standard
train:
  epochs: 5
