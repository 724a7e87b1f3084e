# @package _global_
# Greedy training of model=polynomial: the affine part, then one unit per step.
optimizer:
  _target_: learnlab.lectures.geco.method.Geco
  refit: coefficients  # or span: a whole quadratic form on the units' span, at depth 2
  restarts: auto  # of the search for a cubic unit, at depth 3: 5
  sweeps: auto  # of alternating maximization in each restart: 10
  check: [model=polynomial, model.depth=3, model.width=40, "dataset.positive=[0,1,2,3,4]", train.batch_size=full, regularizer=l2]
train:
  batch_size: full
