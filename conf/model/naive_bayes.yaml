# @package _global_
# Naive Bayes: Bernoulli, multinomial or Gaussian.
defaults:
  - override /optimizer: null
  - override /loss: null
  - _self_
model:
  _target_: learnlab.lectures.solvers.naive_bayes.NaiveBayes
  kind: auto  # bernoulli for images and for inputs of 0 and 1, else gaussian; or multinomial
  smoothing: 1.0
  threshold: 0.5  # above which a raw input is present
  search:
    smoothing: {low: 0.01, high: 10.0}
train:
  steps: 1
  batch_size: full
  precision: float64
