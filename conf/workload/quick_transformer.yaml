# A one-layer Llama on 61,000 characters of Tiny Shakespeare, for 720 steps.
overrides:
  - dataset=tiny_shakespeare
  - dataset.context=16
  - dataset.limit=3840
  - dataset.validation=0.012
  - dataset.test=0.04  # a shorter end is one scene, whose speakers' names make the loss erratic
  - model=llama
  - model.layers=1
  - model.heads=2
  - model.width=32
  - schedule.warmup_fraction=0.05
  - train.batch_size=16
  - train.epochs=3
  - train.precision=float32  # as in the stored results, on any device
  - train.eval_every=36
  - train.eval_examples=64
metric: loss
target: 2.38
