# Logistic regression on MNIST, with a slight penalty, for 12,600 steps.
overrides:
  - dataset=mnist
  - dataset.limit=53760
  - model=linear
  - regularizer=l2
  - regularizer.l2.weight=0.0001
  - ++optimizer.weight_decay=0  # it would lead away from this objective's optimum
  - train.optimum=true
  - train.batch_size=128
  - train.epochs=30
  - train.eval_every=630
metric: gap
target: null
