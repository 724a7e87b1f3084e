# @package _global_
# FISTA: accelerated proximal gradient descent on the whole training split, for l1 and the elastic net.
optimizer:
  _target_: learnlab.optimizers.accelerated.fista.Fista
  lr: auto  # 1/L; a network needs a number
  restart: true  # whether to drop the momentum after a step against it
  check: [regularizer=l1, optimizer.lr=0.1]
  search:
    lr: {low: 0.003, high: 3.0}
train:
  batch_size: full
