# logsumexp(f) - f_y.
_target_: learnlab.losses.CrossEntropy
