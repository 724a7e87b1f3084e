# Two-layer Llamas of 13,000 to 270,000 parameters on the novels, with stored baselines. It takes minutes on a CPU.
overrides:
  - dataset=english_novels
  - dataset.context=32
  - dataset.eval_windows=512
  - model=llama
  - model.layers=2
  - model.init=zero_outputs
  - schedule.warmup_fraction=0.05
  - train.batch_size=16
  - train.precision=float32  # as in the stored results, on any device
  - train.eval_examples=16
rungs:
  w16: [model.width=16, model.heads=1, train.tokens=65536]
  w32: [model.width=32, model.heads=2, train.tokens=102400]
  w64: [model.width=64, model.heads=4, train.tokens=163840]
  w96: [model.width=96, model.heads=6, train.tokens=215040]
lengths: [0.25, 0.5, 1, 2, 4]  # of the reference's runs, as multiples of a rung's
budget: 24
methods:
  adamw: [optimizer=adamw]
  muon: [optimizer=muon]
  soap: [optimizer=soap]
  acc_muon: [optimizer=acc_muon]
