# The norms of the gradient, the update and the weights, by layer.
norms:
  _target_: learnlab.monitors.norms.Norms
  examples: null  # of the training split; by default all of a full-batch run, else 1,024 or 2,048 tokens of a text
