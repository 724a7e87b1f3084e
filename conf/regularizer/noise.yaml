# Adds Gaussian noise to the inputs, as analysis=certify expects of a model.
noise:
  _target_: learnlab.regularizers.noise.Noise
  sigma: 0.25  # for each coordinate, in raw input units
  search:
    sigma: {low: 0.02, high: 0.6}
