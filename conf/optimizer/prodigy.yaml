# Prodigy: AdamW that estimates its own learning rate.
_target_: learnlab.optimizers.preconditioned.prodigy.Prodigy
lr: 1.0  # multiplies the estimate
b1: 0.9
b2: 0.999
eps: 1.0e-8
weight_decay: 0.0
spare_vectors: false  # whether weight decay leaves biases and normalization gains alone
d0: 1.0e-6  # the first estimate
bias_correction: false
safeguard_warmup: false  # keeps a warm-up from inflating the estimate
search:
  lr: {low: 0.1, high: 10.0}
  b1: {low: 0.5, high: 0.98, scale: complement}
  weight_decay: {low: 1.0e-3, high: 1.0}
  b2: {low: 0.9, high: 0.999, scale: complement, adaptive_only: true}
