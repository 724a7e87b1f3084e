# Every key of `train` applies to all the methods, on every rung.
defaults:
  - train
  - results
  - _self_
  - ladder: quick
  - override schedule: cosine  # for the optimizers that follow one

optimizers: null  # as in [mine.py,lion]; they join the ladder's baselines
regularizers: null  # as in [mine.py,[mine.py,dropout]]; given both lists, every pair is a method
methods: {}  # one method's own keys, as in +methods.adamw.optimizer.search.lr.high=0.1
plan: null  # a YAML file that gives methods, each a name and a list of overrides
ladder: null  # an option of the group `ladder`: a workload, its rungs, and baselines whose results may be stored
reference: adamw  # the method that speed-ups are over; a ladder may name another
require: null  # better or not_worse: exit with 3 unless your methods are that against the reference, on every rung
seeds: 5  # repeats, each with its own tuning and its own runs of the reference; a ladder may set another number
tuner: auto  # as for `compare`
budget: auto  # hyperparameter candidates in each search on the first rung; auto is what the folder or the ladder has, or else 32
tuning: auto  # each, or once for all repeats; auto is what the folder has, or else each
tuning_seeds: auto  # for each candidate; auto is what the folder has, or else 1, or 2 with tuning=once
level: 0.95  # of the confidence intervals
retrain: false  # whether to train a ladder's baselines here, even where their results are stored
reuse: null  # other folders, from which equal runs are copied and not trained again
trust: false  # whether the --config-dir that the folder remembers may be used
