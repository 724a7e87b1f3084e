# Adds weight * |w|_1 to the objective.
l1:
  _target_: learnlab.regularizers.l1.L1
  weight: 1.0e-5
