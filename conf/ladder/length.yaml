# One Llama of 40,000 parameters on the novels, at 5 to 80 tokens per parameter. Does a speed-up last in longer runs?
overrides:
  - dataset=english_novels
  - dataset.context=32
  - model=llama
  - model.layers=2
  - model.width=32
  - model.heads=2
  - model.init=zero_outputs
  - schedule.warmup_fraction=0.05
  - train.batch_size=16
  - train.clip=1
  - train.precision=float32
  - train.eval_every=100000  # only the final loss counts
  - train.eval_examples=16
rungs:
  t5: [train.tokens=200480]
  t20: [train.tokens=801920]
  t80: [train.tokens=3207680]
lengths: [0.5, 1, 2]  # of the reference's runs, as multiples of a rung's
budget: 32
