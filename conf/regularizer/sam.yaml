# Sharpness-aware minimization, around any optimizer.
sam:
  _target_: learnlab.regularizers.sam.Sam
  rho: 0.05  # the radius of the step uphill
  search:
    rho: {low: 0.005, high: 0.5}
