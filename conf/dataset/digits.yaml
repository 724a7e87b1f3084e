# @package _global_
# 1,797 handwritten 8x8 digits, embedded: needs no download.
dataset:
  _target_: learnlab.data.builtin.digits.Digits
  task: auto
  validation: 0.1
  test: 0.2
  split_seed: 0
  limit: null
  positive: null
  normalize: standard
train:
  epochs: 30
