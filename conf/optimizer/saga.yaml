# SAGA: unbiased steps from a table of past gradients.
_target_: learnlab.optimizers.finite_sum.saga.Saga
lr: auto  # a network needs a number
sampling: shuffle  # independent, or importance for rows that differ in length
log_variance: false  # adds a column, at the cost of a slow pass at each evaluation
check: [regularizer=l2, optimizer.lr=0.1]
search:
  lr: {low: 0.003, high: 3.0}
