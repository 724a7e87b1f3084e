# @package _global_
# L-BFGS with a line search, on the whole training split.
optimizer:
  _target_: learnlab.optimizers.preconditioned.lbfgs.Lbfgs
  memory: 10  # the pairs of steps and gradient changes that it keeps
  search:
    memory: {choices: [5, 10, 20, 40]}
train:
  batch_size: full
