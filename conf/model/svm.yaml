# @package _global_
# The linear SVM, with its own solver.
defaults:
  - override /optimizer: null
  - override /regularizer: l2
  - override /loss: null
  - _self_
model:
  _target_: learnlab.lectures.solvers.svm.Svm
  tolerance: 1.0e-3  # on the relative duality gap
  iterations: 5000
regularizer:
  l2:
    weight: 1.0e-3
    search:
      weight: {low: 1.0e-6, high: 1.0}
train:
  steps: 1
  batch_size: full
  precision: float64
