# SGD with a fixed-beta buffer: heavy ball, or Nesterov momentum.
_target_: learnlab.optimizers.sgd.Momentum
lr: 0.05
beta: 0.9
nesterov: false
