# Mean accuracy under three noises, blur, low contrast and brightness, as val_ and test_corrupted_accuracy.
corruptions:
  _target_: learnlab.monitors.corruptions.Corruptions
  severity: 3.0  # up to 5
  examples: null  # of each split; null is all
