# @package _global_
# A ReLU teacher of 60 units on 150 inputs, and a student four times as wide.
defaults:
  - override /optimizer: momentum
  - override /model: mlp
  - override /dataset: teacher
  - _self_
dataset:
  rows: 100000
  validation: 0.04
model:
  hidden: [240]
  init_scale: 0.1
optimizer:
  lr: 0.1
train:
  steps: 10000
  batch_size: 256
  eval_every: 500
