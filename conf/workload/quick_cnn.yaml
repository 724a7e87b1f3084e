# A CNN on 5,120 images of MNIST at half their size, for 480 steps.
overrides:
  - dataset=mnist
  - dataset.limit=5120
  - dataset.validation=0.04
  - model=cnn
  - model.shrink=2
  - model.channels=[8,16]
  - model.hidden=[32]
  - train.batch_size=32
  - train.epochs=3
  - train.eval_every=24
  - train.eval_examples=256
metric: loss
target: 0.18
