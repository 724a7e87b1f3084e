# A diffusion model of the digits, for 600 steps.
overrides:
  - workload=diffusion.py
  - train.batch_size=64
  - train.steps=600
  - train.eval_examples=256
target: 0.415
