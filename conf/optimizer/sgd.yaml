# Stochastic gradient descent.
_target_: learnlab.optimizers.sgd.Sgd
lr: 0.1
