# @package _global_
# Kernel ridge regression: exact when small, and by Nystrom when large.
defaults:
  - override /optimizer: null
  - override /regularizer: l2
  - override /loss: null
  - _self_
model:
  _target_: learnlab.lectures.solvers.kernel_ridge.KernelRidge
  kernel: gaussian  # exp(-gamma d^2); laplacian exp(-gamma d); polynomial; linear
  gamma: auto  # one over the mean squared distance between examples
  degree: 3  # of the polynomial kernel, (gamma x.z + coef0)^degree
  coef0: 1.0
  centres: 5000  # the fit is exact up to this many examples
  hard_centres: null  # how many of them are the examples that a fit on the others misses by most
  cache_gb: 3.0  # a larger examples x centres matrix is computed afresh in each pass
  tolerance: 1.0e-3  # on Nystrom's relative residual
  iterations: 100
regularizer:
  l2:
    weight: 1.0e-5
    search:
      weight: {low: 1.0e-8, high: 0.1}
train:
  steps: 1
  batch_size: full
  precision: float64
