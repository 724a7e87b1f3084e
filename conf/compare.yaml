# Every key of `train` applies to all the methods.
defaults:
  - train
  - results
  - _self_
  - suite: null
  - override schedule: cosine  # for the optimizers that follow one: acc_sgd's own steps decay too

optimizers: null  # as in [acc_sgd,momentum,adam]
regularizers: null  # as in [none,l2,[l2,mixup]]; given both lists, every pair is a method
methods: {}  # one method's own keys, as in +methods.adam.optimizer.search.lr.high=0.1
workloads: null  # options of the group `workload` or files, as in [digits_mlp,wave.py]
plan: null  # a YAML file that gives methods and workloads, each a name and a list of overrides
suite: null  # an option of the group `suite`: workloads, and baselines whose results may be stored
retrain: false  # whether to train a suite's baselines here, even where their results are stored
reuse: null  # other folders, from which equal runs are copied and not trained again
reference: auto  # the method that differences are from, or null for the leader; auto is the one method added to a suite, under require your one method, or else the leader
require: null  # better or not_worse: exit with 3 unless your methods are that against the reference, on every workload
seeds: 5  # repeats, each with its own tuning and then fresh seeds
tuner: auto  # adaptive (Bayesian optimization) or random; auto is what the folder or the suite's stored results have, or else adaptive
budget: auto  # hyperparameter candidates in each search; auto is what those have, or else 32
tuning: auto  # each, or once for all repeats; auto is what the folder has, or else each
tuning_seeds: auto  # for each candidate; auto is what the folder has, or else 1, or 2 with tuning=once
confirming_seeds: auto  # in each repeat, whose score is their mean; auto is what the folder or the suite's stored results have, or else 3, or 1 with tuning=once
lr_backoff: auto  # the factor on a chosen learning rate that is near one which blew up; auto is what those have, or else 0.75
halving: false  # successive halving: short runs first, and longer ones for the best quarter; it implies tuner=random
metric: auto  # any that the workload or a monitor declares, such as accuracy, auc, f1, loss, bits_per_byte, objective or gap; with results, a column
maximize: auto  # with results: whether a higher metric is better; auto goes by its name, and refuses one that does not tell
level: 0.95  # of the confidence intervals
target: null  # the validation score whose cost is measured: a number, or {WORKLOAD: number}
grad_evals: null  # for each run; by default what plain SGD spends in train.epochs
seconds: null  # of training for each run, to give the methods equal time and not equal gradient evaluations
trust: false  # whether the --config-dir that the folder remembers may be used
