# Accuracy under PGD: each example's worst case over losses, restarts and target classes.
_target_: learnlab.analysis.pgd.Pgd
eps: 0.1  # in raw input units: images run from 0 to 1
norm: linf  # or l2
steps: 20  # in each run
step: auto  # a step's length, as a multiple of eps; auto is min(1, 2.5 / steps)
losses: [cross_entropy, margin]
restarts: 2  # runs for each loss: one from the example, the rest from random points
targets: 9  # further runs, one at each of this many of the likeliest wrong classes
points: 5  # radii up to eps on the curve
split: test  # test, val or train
limit: null  # evaluate only this many examples
seed: 0
