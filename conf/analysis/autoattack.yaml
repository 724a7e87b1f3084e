# Accuracy under an ensemble: Auto-PGD on two losses, and the gradient-free Square attack.
_target_: learnlab.analysis.autoattack.Autoattack
eps: 0.1  # in raw input units: images run from 0 to 1
norm: linf  # or l2
steps: 100  # in each run of Auto-PGD
targets: 9  # runs on the DLR loss, one at each of this many of the likeliest wrong classes
queries: 5000  # of the Square attack
points: 1  # radii up to eps on the curve
split: test  # test, val or train
limit: 1000  # evaluate only this many examples
seed: 0
