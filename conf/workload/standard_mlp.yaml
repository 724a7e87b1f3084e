# An MLP of three wide layers on Fashion-MNIST, for 2,520 steps.
overrides:
  - dataset=fashion_mnist
  - dataset.limit=53760
  - model=mlp
  - model.hidden=[512,512,512]
  - train.batch_size=128
  - train.epochs=6
  - train.eval_every=126
  - train.eval_examples=2048
metric: loss
target: null
