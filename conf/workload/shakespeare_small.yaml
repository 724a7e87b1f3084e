# A two-layer character-level transformer on Tiny Shakespeare, for 400 steps.
overrides:
  - dataset=tiny_shakespeare
  - dataset.context=32
  - dataset.validation=0.02
  - dataset.test=0.02
  - model.layers=2
  - model.heads=2
  - model.width=48
  - schedule.warmup_fraction=0.05
  - train.epochs=null
  - train.steps=400
  - train.batch_size=12
  - train.eval_every=null
  - train.clip=1.0
metric: loss
target: null
