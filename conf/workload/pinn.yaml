# A physics-informed network for Burgers' equation, for 1,000 steps.
overrides:
  - workload=pinn.py
  - train.batch_size=64
  - train.steps=1000
  - train.eval_examples=256
target: 0.005
