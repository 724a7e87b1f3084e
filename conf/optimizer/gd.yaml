# @package _global_
# Gradient descent on the whole training split.
optimizer:
  _target_: learnlab.optimizers.sgd.Sgd
  lr: 0.1
train:
  batch_size: full
