# Accuracy under one gradient step of length eps. A weak attack: report pgd.
_target_: learnlab.analysis.fgsm.Fgsm
eps: 0.1  # in raw input units: images run from 0 to 1
norm: linf  # or l2
points: 10  # radii up to eps on the curve
split: test  # test, val or train
limit: null  # evaluate only this many examples
