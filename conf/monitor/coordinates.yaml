# The change in activations since initialization, for muP's coordinate check.
coordinates:
  _target_: learnlab.monitors.coordinates.Coordinates
  examples: null  # of the training split; by default all of a full-batch run, else 1,024 or 2,048 tokens of a text
