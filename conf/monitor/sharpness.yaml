# Sharpness: the Hessian's top eigenvalue, beside 2 / lr.
sharpness:
  _target_: learnlab.monitors.sharpness.Sharpness
  iterations: 20  # of Lanczos
  examples: null  # of the training split; by default all of a full-batch run, else 1,024 or 2,048 tokens of a text
