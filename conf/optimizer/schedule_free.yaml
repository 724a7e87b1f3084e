# Schedule-free AdamW, evaluated at its averaged iterate.
_target_: learnlab.optimizers.preconditioned.schedule_free.ScheduleFree
lr: 0.0025  # the learning rate
b1: 0.9
b2: 0.999
eps: 1.0e-8
weight_decay: 0.0
spare_vectors: false  # whether weight decay leaves biases and normalization gains alone
warmup: 0  # in steps
search:
  lr: {low: 1.0e-4, high: 0.1}
  b1: {low: 0.7, high: 0.99, scale: complement}
  weight_decay: {low: 1.0e-3, high: 1.0}
  b2: {low: 0.9, high: 0.999, scale: complement, adaptive_only: true}
