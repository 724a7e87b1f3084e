# Adam.
_target_: learnlab.optimizers.preconditioned.adam.Adam
lr: 0.001  # the learning rate
b1: 0.9
b2: 0.999
eps: 1.0e-8
search:
  lr: {low: 1.0e-4, high: 0.1}
  b1: {low: 0.5, high: 0.98, scale: complement}
  b2: {low: 0.9, high: 0.999, scale: complement, adaptive_only: true}
