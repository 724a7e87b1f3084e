# Convolutions with 2x2 pooling, then fully connected layers.
_target_: learnlab.models.cnn.Cnn
channels: [32, 64]
kernel: 3
first_kernel: null  # the first convolution's size, if it differs
shrink: null  # first averages squares of this many pixels a side
pool: average  # or max
hidden: [256]
activation: relu
init_scale: 1.0
