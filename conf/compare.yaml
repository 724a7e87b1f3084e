# Every key of `train` applies to all the methods.
defaults:
  - train
  - override schedule: cosine  # for the optimizers that follow one: acc_sgd's own steps decay too
  - _self_

optimizers: null  # as in [acc_sgd,momentum,adam]
regularizers: null  # as in [none,l2,[l2,mixup]]; given both lists, every pair is a method
budget: 16  # candidates for each method
tuning_seeds: 2
seeds: 5  # fresh ones, to confirm the chosen candidates on
metric: auto  # accuracy, loss, objective or gap
level: 0.95  # of the intervals
target: null  # for the cost to reach it; by default the weakest method's final validation score
grad_evals: null  # for each run; by default what plain SGD spends in train.epochs
methods: {}  # one method's own keys, as in +methods.adam.optimizer.search.lr.high=0.1

hydra:
  callbacks:
    learnlab:
      command: compare
