# An affine function of the inputs, starting from zero.
_target_: learnlab.models.linear.Linear
bias: true
