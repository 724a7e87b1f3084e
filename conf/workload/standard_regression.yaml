# An MLP that learns the output of a wider random network, for 9,000 steps.
overrides:
  - dataset=teacher
  - dataset.dim=32
  - dataset.units=1000
  - dataset.rows=320000
  - dataset.test_rows=20000
  - dataset.validation=0.2
  - model=mlp
  - model.hidden=[256,256,256]
  - train.batch_size=256
  - train.epochs=9
  - train.eval_every=450
  - train.eval_examples=2048
metric: loss
target: null
