# A one-layer Llama that sees 4,096 bytes of the novels 40 times, in 640 steps.
overrides:
  - dataset=english_novels
  - dataset.context=16
  - dataset.limit=256
  - dataset.eval_windows=512
  - model=llama
  - model.layers=1
  - model.heads=2
  - model.width=32
  - schedule.warmup_fraction=0.05
  - optimizer=adamw
  - optimizer.b1=0.9  # fixed, so that a search is of the learning rate and the regularizer
  - optimizer.b2=0.99
  - optimizer.weight_decay=0
  - optimizer.lr_scale.embedding=1
  - optimizer.lr_scale.head=1
  - train.batch_size=16
  - train.epochs=40
  - train.clip=1
  - train.precision=float32  # as in the stored results, on any device
  - train.eval_examples=64
metric: loss
target: 2.53
optional_regularizers: true  # token ids cannot be blended or attacked
