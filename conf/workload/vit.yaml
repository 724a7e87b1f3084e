# A vision transformer on 4,096 images of MNIST, for 256 steps.
overrides:
  - workload=vit.py
  - schedule.warmup_fraction=0.05
  - train.batch_size=32
  - train.steps=256
  - train.eval_examples=256
target: 0.48
