# A four-layer transformer on Tiny Shakespeare, for 2,160 steps.
overrides:
  - dataset=tiny_shakespeare
  - dataset.context=128
  - dataset.limit=7680
  - model.layers=4
  - model.heads=4
  - model.width=192
  - schedule.warmup_fraction=0.05
  - train.batch_size=32
  - train.epochs=9
  - train.eval_every=108
metric: loss
target: null
