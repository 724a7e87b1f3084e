# Shifts, crops, flips and rotates images, and changes their brightness and contrast.
augment:
  _target_: learnlab.regularizers.augment.Augment
  shift: 1.0  # up to this many pixels along each axis
  crop: 0.0  # up to this share of each side is cut away, and the rest enlarged
  flip: 0.0  # the probability of a mirror image, left to right
  rotation: 10.0  # up to this many degrees either way
  brightness: 0.0  # up to this much is added or taken away
  contrast: 0.0  # deviations from the image's mean grow or shrink by up to this share
  search:
    shift: {low: 0.0, high: 3.0, scale: linear}
    rotation: {low: 0.0, high: 20.0, scale: linear}
