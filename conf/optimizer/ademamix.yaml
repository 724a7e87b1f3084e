# AdEMAMix: AdamW with a second, slow momentum.
_target_: learnlab.optimizers.preconditioned.ademamix.Ademamix
lr: 0.001  # the learning rate
b1: 0.9
b2: 0.999
b3: 0.999  # the slow momentum's decay; the paper's 0.9999 is for runs of 100,000 steps
slow_weight: 5.0  # its weight, the paper's alpha
ramp: auto  # the steps over which those two rise; auto is the length of the run
eps: 1.0e-8
weight_decay: 0.01
spare_vectors: false  # whether weight decay leaves biases and normalization gains alone
search:
  lr: {low: 1.0e-4, high: 0.1}
  b1: {low: 0.5, high: 0.98, scale: complement}
  b3: {low: 0.98, high: 0.9999, scale: complement}
  slow_weight: {low: 1.0, high: 10.0}
  weight_decay: {low: 1.0e-3, high: 1.0}
  b2: {low: 0.9, high: 0.999, scale: complement, adaptive_only: true}
