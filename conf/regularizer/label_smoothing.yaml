# Trains on cross-entropy against labels that are blended with the uniform distribution.
label_smoothing:
  _target_: learnlab.regularizers.label_smoothing.LabelSmoothing
  amount: 0.1  # the uniform distribution's share
  search:
    amount: {low: 0.01, high: 0.7}
