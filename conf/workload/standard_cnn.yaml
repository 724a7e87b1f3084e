# A CNN of three convolutions on CIFAR-10, for 2,100 steps.
overrides:
  - dataset=cifar10
  - dataset.limit=44800
  - model=cnn
  - model.channels=[64,128,256]
  - model.hidden=[256]
  - train.batch_size=128
  - train.epochs=6
  - train.eval_every=105
  - train.eval_examples=2048
metric: accuracy
target: null
