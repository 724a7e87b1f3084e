# Blends pairs of examples, and their losses.
mixup:
  _target_: learnlab.regularizers.mixup.Mixup
  alpha: 0.2  # the shares are drawn from Beta(alpha, alpha)
  search:
    alpha: {low: 0.05, high: 2.0}
