# The gradient noise scale: the batch size at which noise equals signal.
gradient_noise:
  _target_: learnlab.monitors.gradient_noise.GradientNoise
  pieces: 32  # of the sample, whose gradients are compared
  examples: null  # of the training split; by default all of a full-batch run, else 1,024 or 2,048 tokens of a text
