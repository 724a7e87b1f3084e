# @package _global_
# PAC-Bayes training of a larger CNN, whose prior is learnt from 60% of the examples. The others are the evidence.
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
  first_kernel: 5
  channels: [16, 32]
  pool: max
  hidden: [64]
posterior:
  prior_examples: 0.6
  prior_steps: 0.85
optimizer:
  lr: 0.05
train:
  epochs: 7
  eval_examples: 5000
