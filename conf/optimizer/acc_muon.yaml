# Accelerated SGD on orthogonalized gradients. It is ours, and not the lectures'.
_target_: learnlab.optimizers.accelerated.acc_muon.AccMuon
lr: 0.003  # the learning rate
adam_lr: 0.0003  # for all but the hidden matrices
ns_steps: 5
plateau: 100.0  # the number of steps before the step size decays
warmup: null  # in steps
alpha: 0.75
t0: 0.0
b2: 0.99
eps: 1.0e-8
search:
  plateau: {low: 3.0, high: 3000.0}
  lr: {low: 2.0e-4, high: 0.06}
  adam_lr: {low: 2.0e-5, high: 0.02}
  b2: {low: 0.9, high: 0.999, scale: complement, adaptive_only: true}
