# Llamas of 14 to 122 million parameters on FineWeb, at 10 tokens per parameter. It takes days on one GPU.
overrides:
  - dataset=fineweb
  - dataset.shards=25
  - dataset.eval_windows=2048
  - model=llama
  - model.init=zero_outputs
  - schedule.warmup_fraction=0.05
  - train.batch_size=128
  - train.micro_batch_size=32
  - train.clip=1.0
rungs:
  llama_14m: [model.layers=4, model.width=128, model.heads=2, train.tokens=140000000]
  llama_30m: [model.layers=6, model.width=256, model.heads=4, train.tokens=300000000]
  llama_53m: [model.layers=8, model.width=384, model.heads=6, train.tokens=530000000]
  llama_122m: [model.layers=12, model.width=640, model.heads=10, train.tokens=1220000000]
lengths: [0.5, 1, 2]  # of the reference's runs, as multiples of a rung's
seeds: 3
methods:
  adamw: [optimizer=adamw]
  muon: [optimizer=muon]
  soap: [optimizer=soap]
  acc_muon: [optimizer=acc_muon]
