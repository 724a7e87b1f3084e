# Accelerated SGD on RMS-normalized gradients. It is ours, and not the lectures'.
_target_: learnlab.optimizers.accelerated.acc_adam.AccAdam
lr: 0.0003  # the learning rate
plateau: 100.0  # the number of steps before the step size decays
warmup: null  # in steps
alpha: 0.75
t0: 0.0
b2: 0.99
eps: 1.0e-8
search:
  plateau: {low: 3.0, high: 3000.0}
  lr: {low: 2.0e-5, high: 0.02}
  b2: {low: 0.9, high: 0.999, scale: complement, adaptive_only: true}
