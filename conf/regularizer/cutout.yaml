# Fills a random square of each image with the training mean.
cutout:
  _target_: learnlab.regularizers.cutout.Cutout
  size: 0.3  # the square's side, as a share of the image's shorter one
  search:
    size: {low: 0.1, high: 0.6, scale: linear}
