# @package _global_
# Principal component analysis. It predicts the coordinates.
defaults:
  - override /optimizer: null
  - override /loss: null
  - _self_
model:
  _target_: learnlab.lectures.solvers.pca.Pca
  components: 2
train:
  steps: 1
  batch_size: full
  precision: float64
