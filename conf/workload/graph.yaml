# A graph network on 6,400 digits of MNIST as graphs, for 400 steps.
overrides:
  - workload=graph.py
  - train.batch_size=32
  - train.steps=400
  - train.eval_examples=256
target: 0.58
