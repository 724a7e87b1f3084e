# @package _global_
# GECO on a square teacher of 5 units, on the unit sphere in 20 dimensions.
defaults:
  - override /optimizer: geco
  - override /model: polynomial
  - override /dataset: teacher
  - _self_
dataset:
  kind: square
  units: 5
  dim: 20
  rows: 2000
  validation: 0.0
model:
  width: 60
train:
  epochs: 61  # the affine part, then a round for each unit
