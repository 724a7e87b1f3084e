# @package _global_
# SelfieBoost: rounds that drive one network's training error down, with a bound on it.
optimizer:
  _target_: learnlab.lectures.boosting.selfieboost.SelfieBoost
  lr: 0.01  # the learning rate
  beta: 0.9
  clip: 1.0  # gradient clipping: the maximum global norm
  round_steps: 256
  warmup_epochs: 1.0  # of ordinary training, rounded up to whole rounds, and at least one
  warmup_lr: 0.01
  accept: exact  # if the potential falls; surrogate: if J < -0.01 and |u| <= 1; lecture: always
  check: [optimizer.round_steps=8, optimizer.warmup_lr=0.1]
  search:
    lr: {low: 1.0e-3, high: 0.3}
    beta: {low: 0.5, high: 0.98, scale: complement}
train:
  batch_size: 32
