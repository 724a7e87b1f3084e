# Bishop's expansion of input noise as a penalty: (sigma^2 / 2) |grad_x f|^2.
bishop:
  _target_: learnlab.regularizers.bishop.Bishop
  sigma: 0.1  # in raw input units
  terms: jacobian  # or full: (sigma^2 / 2) times the loss's Laplacian in the input
  probes: 1  # random directions that estimate the trace; exact from the number of input coordinates on
  search:
    sigma: {low: 0.01, high: 0.5}
