# Accelerated SGD, with steps min(c / k^alpha, sqrt(lr)).
_target_: learnlab.optimizers.accelerated.acc_sgd.AccSgd
lr: 0.1  # 1/L
c: 4.0
alpha: 0.75
t0: 0.0
lyapunov: false  # log the Lyapunov function and its bound, where the problem's constants are known
search:
  lr: {low: 0.003, high: 1.0}
  c: {low: 0.5, high: 16.0}
