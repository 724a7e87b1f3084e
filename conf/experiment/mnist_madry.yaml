# @package _global_
# Adversarial training of a CNN at linf eps = 0.3, after Madry et al. It needs a GPU, and is unmeasured.
defaults:
  - override /optimizer: adam
  - override /regularizer: adversarial
  - override /model: cnn
  - override /dataset: mnist
  - _self_
dataset:
  normalize: none
model:
  channels: [32, 64]
  kernel: 5
  pool: max
  hidden: [1024]
  init_scale: 1.414
optimizer:
  lr: 1.0e-4
regularizer:
  adversarial:
    eps: 0.3
    steps: 40
    step: 0.0333333  # 0.01 in pixel units
train:
  batch_size: 50
  epochs: 90
