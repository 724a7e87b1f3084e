# @package _global_
# 60,000 32x32 colour images, in 10 classes.
dataset:
  _target_: learnlab.data.builtin.cifar.Cifar10
  task: auto
  validation: 0.1
  test: null
  split_seed: 0
  limit: null
  positive: null
  normalize: standard
train:
  epochs: 10
