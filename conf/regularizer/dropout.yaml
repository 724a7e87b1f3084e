# Zeroes hidden activations and inputs at random.
dropout:
  _target_: learnlab.regularizers.dropout.Dropout
  rate: 0.2  # of each hidden layer's activations
  input_rate: 0.1
  search:
    rate: {low: 0.02, high: 0.6, scale: linear}
