# SAG: steps along the mean of a table of past gradients.
_target_: learnlab.optimizers.finite_sum.sag.Sag
lr: auto  # a network needs a number
sampling: independent
log_variance: false  # adds a column, at the cost of a slow pass at each evaluation
check: [regularizer=l2, optimizer.lr=0.1]
search:
  lr: {low: 0.003, high: 3.0}
