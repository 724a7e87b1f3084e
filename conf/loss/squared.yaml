# (f - y)^2 / 2, against one-hot labels for several classes.
_target_: learnlab.losses.Squared
