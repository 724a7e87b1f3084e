# Two-layer Llamas of 13,000 to 40,000 parameters on the novels, at 20 tokens per parameter, with stored baselines.
overrides:
  - dataset=english_novels
  - dataset.context=32
  - model=llama
  - model.layers=2
  - model.init=zero_outputs
  - schedule.warmup_fraction=0.05
  - train.batch_size=16
  - train.clip=1
  - train.precision=float32  # as in the stored results, on any device
  - train.eval_every=100000  # only the final loss counts
  - train.eval_examples=16
rungs:
  w16: [model.width=16, model.heads=1, train.tokens=267840]
  w24: [model.width=24, model.heads=2, train.tokens=524640]
  w32: [model.width=32, model.heads=2, train.tokens=801920]
lengths: [0.5, 1, 2]  # of the reference's runs, as multiples of a rung's
budget: 32
methods:
  adamw: [optimizer=adamw]
  muon: [optimizer=muon]
  soap: [optimizer=soap]
  acc_muon: [optimizer=acc_muon]
  scion: [optimizer=scion]
  mars: [optimizer=mars]
  lion: [optimizer=lion]
