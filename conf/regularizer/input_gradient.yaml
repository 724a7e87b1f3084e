# Tychonoff: adds weight |u|^2, where u is the gradient of an example's loss in its input.
input_gradient:
  _target_: learnlab.regularizers.input_gradient.InputGradient
  weight: 0.5
  method: exact  # or a finite difference: forward or central
  h: 0.1  # the finite difference's Euclidean step, in raw input units
  search:
    weight: {low: 0.003, high: 3.0}
