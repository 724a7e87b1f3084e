# Adds weight * |w|_1 to the objective.
l1:
  _target_: learnlab.regularizers.l1.L1
  weight: 1.0e-5
  search:
    weight: {low: 1.0e-7, high: 1.0e-3}
