# @package _global_
# A distribution over a small CNN's weights, from a prior that sees no data. Certify it with analysis=pac_bayes.
defaults:
  - override /optimizer: adam
  - override /schedule: linear
  - override /posterior: gaussian
  - override /model: cnn
  - override /dataset: mnist
  - _self_
dataset:
  normalize: none
  validation: 0.0
model:
  shrink: 2
  first_kernel: 5
  channels: [16, 32]
  pool: max
  hidden: []
posterior:
  deviation: 0.4
  spread: 9.0
optimizer:
  lr: 0.04
train:
  epochs: 70
  eval_every: 4680
  eval_examples: 5000
