# Written by `learnlab export`, which may replace it.
seeds: 2
budget: 9
tuner: adaptive
tuning: each
tuning_seeds: 1
confirming_seeds: 3
lr_backoff: 0.75
halving: false
seed: 0
grad_evals: null
workloads:
  default:
    overrides:
    - dataset=quadratic
    - train.epochs=20
    metric: auto
    target: null
methods:
  sgd:
  - optimizer=sgd
  adam:
  - optimizer=adam
