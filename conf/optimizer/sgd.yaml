# Stochastic gradient descent.
_target_: learnlab.optimizers.first_order.sgd.Sgd
lr: 0.1  # the learning rate
lyapunov: false  # log the Lyapunov function and its bound, where the problem's constants are known
search:
  lr: {low: 0.01, high: 3.0}
