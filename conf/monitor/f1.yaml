# F1 of the rarer or positive class, or the mean over classes, as val_f1 and test_f1.
f1:
  _target_: learnlab.monitors.f1.F1
  of: auto  # of two classes, the rarer, unless the labels or dataset.positive say which; positive is the one with a positive logit
