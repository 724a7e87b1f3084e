# One small Llama on the novels at batch sizes from 4 to 64, for each method's critical batch size.
overrides:
  - dataset=english_novels
  - dataset.context=32
  - dataset.eval_windows=512
  - model=llama
  - model.layers=2
  - model.width=32
  - model.heads=2
  - model.init=zero_outputs
  - schedule.warmup_fraction=0.05
  - train.tokens=65536
  - train.eval_examples=16
rungs:
  b4: [train.batch_size=4]
  b8: [train.batch_size=8]
  b16: [train.batch_size=16]
  b32: [train.batch_size=32]
  b64: [train.batch_size=64]
lengths: [0.25, 0.5, 1, 2, 4]  # of every method's runs, as multiples of a rung's
budget: 24
