# Cross-entropy, logistic or squared, as the task requires.
_target_: learnlab.losses.Automatic
