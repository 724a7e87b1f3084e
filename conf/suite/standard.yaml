# The baselines of suite=quick, on five workloads of a size for one GPU. It has no stored results.
defaults:
  - quick
  - _self_
budget: auto
workloads: [standard_convex, standard_mlp, standard_cnn, standard_regression, standard_transformer]
