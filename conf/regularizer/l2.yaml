# Adds (weight / 2) |w|^2 to the objective.
l2:
  _target_: learnlab.regularizers.l2.L2
  weight: 1.0e-4
  spare_vectors: false  # whether it leaves biases and normalization gains alone
  search:
    weight: {low: 1.0e-6, high: 0.01}
