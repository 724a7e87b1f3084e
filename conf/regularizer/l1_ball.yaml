# Bounds the l1 norm of each neuron's incoming weights and bias; for sgd, gd, momentum and nesterov.
l1_ball:
  _target_: learnlab.regularizers.l1_ball.L1Ball
  radius: 10.0
  check: [optimizer=momentum]
  search:
    radius: {low: 1.0, high: 100.0}
