# @package _global_
# CIFAR-10 in a dozen epochs, in the manner of airbench.
defaults:
  - override /optimizer: muon
  - override /schedule: linear
  - override /regularizer: [augment, label_smoothing]
  - override /model: airbench
  - override /dataset: cifar10
  - _self_
dataset:
  validation: 0.02
model:
  average_flips: true
optimizer:
  lr: 0.16
  beta: 0.65
  ns_steps: 3
  hyperball: true
  matrices: hidden
  adam_lr: 0.025
  adam_b1: 0.8
regularizer:
  augment: {shift: 2.0, flip: 0.5, rotation: 0.0}
  label_smoothing: {amount: 0.2}
train:
  epochs: 12
  batch_size: 1000
  micro_batch_size: 250
  eval_examples: 1000
