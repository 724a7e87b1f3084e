# @package _global_
# AdaBoost over networks trained by SGD, for two classes.
optimizer:
  _target_: learnlab.lectures.boosting.adaboost.AdaBoost
  lr: 0.03  # the learning rate
  beta: 0.9
  clip: 1.0  # gradient clipping: the maximum global norm
  round_steps: 256
  max_rounds: 64  # the room in the ensemble; the run's length sets the number of rounds
  check: ["dataset.positive=[0,1,2,3,4]", optimizer.round_steps=8, optimizer.max_rounds=5, optimizer.lr=0.3]
  search:
    lr: {low: 0.003, high: 0.3}
    beta: {low: 0.5, high: 0.98, scale: complement}
train:
  batch_size: 32
