# The mean recall of the classes, as val_balanced_accuracy and test_balanced_accuracy.
balanced_accuracy:
  _target_: learnlab.monitors.balanced_accuracy.BalancedAccuracy
