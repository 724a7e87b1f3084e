# Dual-free SDCA. It needs regularizer=l2.
_target_: learnlab.optimizers.finite_sum.sdca.Sdca
lr: auto  # a network needs a number
sampling: shuffle  # or independent
log_variance: false  # adds a column, at the cost of a slow pass at each evaluation
check: [regularizer=l2, optimizer.lr=0.1]
search:
  lr: {low: 0.003, high: 3.0}
