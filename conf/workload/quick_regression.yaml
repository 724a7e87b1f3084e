# An MLP that learns the output of a wider random network, for 1,800 steps.
overrides:
  - dataset=teacher
  - dataset.dim=8
  - dataset.units=100
  - dataset.rows=16000
  - dataset.test_rows=4000
  - dataset.validation=0.2
  - model=mlp
  - model.hidden=[48,48,48]
  - train.batch_size=64
  - train.epochs=9
  - train.eval_every=90
  - train.eval_examples=256
metric: loss
target: 0.005
