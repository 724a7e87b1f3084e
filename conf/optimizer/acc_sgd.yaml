# Accelerated SGD, with steps min(c / k^alpha, sqrt(lr)).
_target_: learnlab.optimizers.accelerated.acc_sgd.AccSgd
lr: 0.1  # 1/L
c: 4.0
plateau: null  # the steps for which h stays at sqrt(lr); replaces c
warmup: null  # in steps
alpha: 0.75
t0: 0.0
lyapunov: false  # log the Lyapunov function and its bound, where the problem's constants are known
search:
  lr: {low: 0.003, high: 1.0}
  plateau: {low: 3.0, high: 3000.0, replaces: c}
  c: {low: 0.5, high: 16.0}
