# Muon: orthogonalized momentum for matrices, and Adam for vectors.
_target_: learnlab.optimizers.preconditioned.muon.Muon
lr: 0.02
beta: 0.95
weight_decay: 0.0
ns_steps: 5
adam_lr: 0.001
matrices: auto  # all, or hidden, which leaves embeddings and the output layer to Adam; auto is hidden if there is an embedding
search:
  lr: {low: 1.0e-3, high: 0.3}
  beta: {low: 0.7, high: 0.99, scale: complement}
  weight_decay: {low: 1.0e-3, high: 1.0}
  adam_lr: {low: 1.0e-4, high: 0.1}
