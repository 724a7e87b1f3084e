# @package _global_
# A character-level transformer on Tiny Shakespeare, with Muon.
defaults:
  - override /optimizer: muon
  - override /schedule: linear
  - override /dataset: tiny_shakespeare
  - _self_
dataset:
  validation: 0.1
  test: 0.0
schedule:
  warmup_fraction: 0.02
train:
  epochs: null
  steps: 2000
  batch_size: 12
  clip: 1.0
