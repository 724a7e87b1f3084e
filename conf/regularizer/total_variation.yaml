# Adds weight |u|_dual for the input gradient u: adversarial training to first order.
total_variation:
  _target_: learnlab.regularizers.total_variation.TotalVariation
  weight: 0.1
  norm: linf  # the attack's norm: linf penalizes |u|_1, and l2 penalizes |u|_2
  method: exact  # or a finite difference: forward or central
  h: 0.1  # the finite difference's Euclidean step, in raw input units
  search:
    weight: {low: 1.0e-3, high: 0.3}
