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
optimizer:
  lr: 0.03
train:
  epochs: 10
  eval_examples: 5000
