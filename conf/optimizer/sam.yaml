# Sharpness-aware minimization with momentum. For another optimizer, add regularizer=sam to it.
_target_: learnlab.optimizers.first_order.sam.Sam
lr: 0.05  # the learning rate
beta: 0.9
nesterov: false
rho: 0.05  # the radius of the step uphill
search:
  lr: {low: 0.003, high: 1.0}
  beta: {low: 0.5, high: 0.98, scale: complement}
  rho: {low: 0.005, high: 0.5}
