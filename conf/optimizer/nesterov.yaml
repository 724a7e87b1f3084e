# @package _global_
# Nesterov's method on the whole training split: momentum k/(k+3), or a constant one given mu.
optimizer:
  _target_: learnlab.optimizers.accelerated.nesterov.Nesterov
  lr: 0.1  # 1/L
  mu: null  # a number, or auto for the problem's
  search:
    lr: {low: 0.01, high: 3.0}
train:
  batch_size: full
