# An MLP on 19,200 images of MNIST at half their size, for 900 steps.
overrides:
  - dataset=mnist
  - dataset.limit=19200
  - dataset.validation=0.05
  - model=cnn
  - model.channels=[]  # no convolutions
  - model.shrink=2
  - model.hidden=[64,64]
  - train.batch_size=64
  - train.epochs=3
  - train.eval_every=45
  - train.eval_examples=256
metric: loss
target: 0.14
