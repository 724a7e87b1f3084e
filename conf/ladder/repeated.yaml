# A one-layer Llama sees 4,096 bytes of the novels for 24 to 96 epochs. How much fresh text is a regularizer worth?
overrides:
  - dataset=english_novels
  - dataset.context=32
  - dataset.limit=128
  - dataset.eval_windows=512
  - model=llama
  - model.layers=1
  - model.width=48
  - model.heads=2
  - model.init=zero_outputs
  - optimizer.b1=0.9  # fixed, so that a search is of the learning rate and the regularizer
  - optimizer.b2=0.99
  - optimizer.weight_decay=0
  - optimizer.lr_scale.embedding=1
  - optimizer.lr_scale.head=1
  - schedule.warmup_fraction=0.05
  - train.batch_size=16
  - train.clip=1
  - train.precision=float32  # as in the stored results, on any device
  - train.eval_examples=16
rungs:
  e24: [train.epochs=24]
  e48: [train.epochs=48]
  e96: [train.epochs=96]
repeats_text: true
lengths: [0.5, 1, 2, 4]  # of the reference's text, as multiples of dataset.limit
reference: none
budget: 16
methods:
  none: [regularizer=none]
  weight_decay:
    - optimizer.spare_vectors=true
    - "++optimizer.search.lr={low:0.003,high:0.3}"  # strong decay wants a large learning rate
    - "++optimizer.search.weight_decay={low:0.3,high:30}"
  dropout:  # of the embedding and the residual branches, as is usual in a transformer
    - "++model.search.dropout={low:0.05,high:0.6,scale:linear}"
