# @package _global_
# 300 steps of size 1/L on a noisy quadratic of condition number 300: accelerated SGD's headline problem.
defaults:
  - override /dataset: quadratic
  - _self_
dataset:
  dim: 10
  condition: 300.0
  noise: 0.001
optimizer:
  lr: auto
train:
  epochs: 300
  precision: float64
