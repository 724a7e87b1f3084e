# An MLP on 2,048 images of MNIST at half their size, with 40% of their labels wrong, for 1,600 steps.
overrides:
  - dataset=mnist
  - dataset.limit=2048
  - dataset.label_noise=0.4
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
  - train.epochs=25
  - train.eval_examples=256
metric: accuracy
target: 0.875
