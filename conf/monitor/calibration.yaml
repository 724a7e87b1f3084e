# The expected calibration error and the negative log-likelihood, as val_ece, val_nll, test_ece and test_nll.
calibration:
  _target_: learnlab.monitors.calibration.Calibration
  bins: 15  # of equal width in confidence
