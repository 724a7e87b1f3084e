# Scion: conditional gradient steps in the spectral norm for hidden matrices, and the sign for the head.
_target_: learnlab.optimizers.preconditioned.scion.Scion
lr: 2.44e-4  # the learning rate
beta: 0.9
radius: 50.0  # for hidden matrices
sign_radius: 3000.0  # for the head and embeddings
vector_radius: 10.0
constrained: true  # whether each step also multiplies the weights by 1 - lr
ns_steps: 5
coefficients: jordan  # of the Newton-Schulz iteration; or polar_express, or convergent, which wants 12 steps
search:
  lr: {low: 2.0e-5, high: 5.0e-3}
  beta: {low: 0.7, high: 0.99, scale: complement}
  sign_radius: {low: 30.0, high: 1.0e+4}
  vector_radius: {low: 1.0, high: 100.0}
