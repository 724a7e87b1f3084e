# SGD with momentum: heavy ball, or Nesterov's.
_target_: learnlab.optimizers.first_order.sgd.Momentum
lr: 0.05  # the learning rate
beta: 0.9
nesterov: false
search:
  lr: {low: 0.003, high: 1.0}
  beta: {low: 0.5, high: 0.98, scale: complement}
