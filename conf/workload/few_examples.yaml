# An MLP on 512 images of MNIST at half their size, for 1,200 steps.
overrides:
  - dataset=mnist
  - dataset.limit=512
  - dataset.validation=0.04
  - model=cnn
  - model.channels=[]  # no convolutions
  - model.shrink=2
  - model.hidden=[128]
  - optimizer=adamw
  - optimizer.b1=0.9  # fixed, so that a search is of the learning rate and the regularizer
  - optimizer.b2=0.99
  - optimizer.weight_decay=0
  - train.batch_size=32
  - train.epochs=75
  - train.eval_examples=256
metric: accuracy
target: 0.89
