# Adam with decoupled weight decay.
_target_: learnlab.optimizers.adam.AdamW
lr: 0.001
b1: 0.9
b2: 0.999
eps: 1.0e-8
weight_decay: 0.01
