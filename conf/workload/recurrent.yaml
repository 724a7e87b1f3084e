# A GRU on the characters of Tiny Shakespeare, for 400 steps.
overrides:
  - workload=recurrent.py
  - train.batch_size=16
  - train.steps=400
  - train.eval_examples=256
target: 2.1
