# An MLP on 9,600 images of MNIST at half their size, for 1,800 steps, attacked within linf eps = 0.1.
overrides:
  - dataset=mnist
  - dataset.limit=9600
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
  - train.epochs=6
  - train.eval_examples=256
  - monitor=robustness
  - monitor.robustness.eps=0.1
  - monitor.robustness.examples=500
metric: robust_accuracy
target: 0.45
