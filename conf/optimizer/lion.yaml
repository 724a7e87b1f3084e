# Lion: the sign of a momentum.
_target_: learnlab.optimizers.preconditioned.lion.Lion
lr: 0.0003  # the learning rate
interpolation: 0.9  # the momentum's share beside the gradient under the sign: the paper's beta1
beta: 0.99  # the momentum's decay: the paper's beta2
weight_decay: 0.03
spare_vectors: false  # whether weight decay leaves biases and normalization gains alone
check: [optimizer.lr=0.003]
search:
  lr: {low: 1.0e-5, high: 0.03}
  beta: {low: 0.9, high: 0.995, scale: complement}
  weight_decay: {low: 3.0e-3, high: 3.0}
