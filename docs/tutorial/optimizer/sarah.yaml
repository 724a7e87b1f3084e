# SARAH: a recursive estimate of the gradient, restarted every epoch.
_target_: sarah.Sarah
lr: 0.1
search:
  lr: {low: 0.003, high: 3.0}
