# Logistic regression on the digits, of condition number 5,400, for 1,920 steps.
overrides:
  - dataset=digits
  - dataset.limit=1280
  - model=linear
  - regularizer=l2
  - regularizer.l2.weight=0.003
  - ++optimizer.weight_decay=0  # it would lead away from this objective's optimum
  - train.batch_size=64
  - train.epochs=96
  - train.eval_every=96
metric: gap
target: 3.0e-5
