# @package _global_
# 70,000 28x28 images of clothes, in 10 classes.
dataset:
  _target_: learnlab.data.builtin.mnist.FashionMnist
  task: auto
  validation: 0.1
  test: null
  split_seed: 0
  limit: null
  positive: null
  normalize: standard
train:
  epochs: 5
