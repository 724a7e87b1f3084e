# @package _global_
# k-means clustering. It predicts a cluster's number.
defaults:
  - override /optimizer: null
  - override /loss: null
  - _self_
model:
  _target_: learnlab.lectures.solvers.kmeans.KMeans
  clusters: 10
  starts: 10
  iterations: 300
train:
  steps: 1
  batch_size: full
  precision: float64
