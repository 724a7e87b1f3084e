# Lion: the sign of a momentum.
_target_: learnlab.optimizers.preconditioned.lion.Lion
lr: 0.0003
b1: 0.9
b2: 0.99
weight_decay: 0.03
spare_vectors: false  # whether weight decay leaves biases and the gains of norms alone
check: [optimizer.lr=0.003]
search:
  lr: {low: 1.0e-5, high: 0.03}
  b2: {low: 0.9, high: 0.995, scale: complement}
  weight_decay: {low: 3.0e-3, high: 3.0}
