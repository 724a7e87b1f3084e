# F1 of the positive class, or the mean over classes, as val_f1 and test_f1.
f1:
  _target_: learnlab.monitors.f1.F1
