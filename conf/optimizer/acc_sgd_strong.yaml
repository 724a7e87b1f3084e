# Accelerated SGD for strongly convex problems: constant steps, then 1/k.
_target_: learnlab.optimizers.accelerated.acc_sgd_strong.AccSgdStrong
lr: 0.1  # 1/L
mu: auto  # the problem's; where that is unknown, the value that gives momentum 0.9
warmup: auto  # constant steps: the theory's number; where that is unknown, half the run
lyapunov: false  # log the Lyapunov function and its bound, where the problem's constants are known
check: [optimizer.warmup=10]
search:
  lr: {low: 0.003, high: 1.0}
  mu: {low: 1.0e-4, high: 0.5}
