# Adam with decoupled weight decay.
_target_: learnlab.optimizers.preconditioned.adam.AdamW
lr: 0.001  # the learning rate
b1: 0.9
b2: 0.999
eps: 1.0e-8
weight_decay: 0.01
spare_vectors: false  # whether weight decay leaves biases and normalization gains alone
cautious_decay: false  # cautious weight decay: whether only the weights whose update would shrink them decay
hyperball: false  # whether hidden matrices keep their norm and do not decay; lr is then a step's share of that norm
search:
  lr: {low: 1.0e-4, high: 0.1}
  b1: {low: 0.5, high: 0.98, scale: complement}
  weight_decay: {low: 1.0e-3, high: 1.0}
  b2: {low: 0.9, high: 0.999, scale: complement, adaptive_only: true}
