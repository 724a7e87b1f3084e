# Accuracy under attack: val_robust_accuracy under PGD, and test_robust_accuracy under a short AutoAttack too.
robustness:
  _target_: learnlab.monitors.robustness.Robustness
  eps: 0.1  # in raw input units: images run from 0 to 1
  norm: linf  # or l2
  examples: 1000  # of each split; null is all
  steps: 10  # of PGD
  test_steps: 50  # in each run of Auto-PGD
  targets: 3  # runs on the DLR loss, one at each of this many of the likeliest wrong classes
  queries: 500  # of the Square attack
