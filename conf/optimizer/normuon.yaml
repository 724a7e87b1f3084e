# NorMuon: Muon with a second moment for each neuron.
_target_: learnlab.optimizers.preconditioned.normuon.Normuon
lr: 0.02  # the learning rate
beta: 0.95
b2: 0.95
weight_decay: 0.0
cautious_decay: false  # cautious weight decay: whether only the weights whose update would shrink them decay
hyperball: false  # whether hidden matrices keep their norm and do not decay; lr is then a step's share of that norm
ns_steps: 5
coefficients: jordan  # of the Newton-Schulz iteration; or polar_express, or convergent, which wants 12 steps
adam_lr: 0.001
adam_b1: 0.9
adam_b2: 0.95
adam_eps: 1.0e-10
adam_weight_decay: 0.0
variant: reference  # or optax, with bias-corrected momentum and NAdam
matrices: auto  # all, or hidden, which leaves embeddings and the output layer to Adam; auto is hidden if there is an embedding
search:
  lr: {low: 1.0e-3, high: 0.3}
  beta: {low: 0.7, high: 0.99, scale: complement}
  weight_decay: {low: 1.0e-3, high: 1.0}
  adam_lr: {low: 1.0e-4, high: 0.1}
  b2: {low: 0.9, high: 0.999, scale: complement, adaptive_only: true}
