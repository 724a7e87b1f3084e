# Certified l2 radii by randomized smoothing, and certified accuracy against radius.
_target_: learnlab.analysis.certify.Certify
sigma: auto  # in raw input units; auto is the run's regularizer.noise.sigma, or 0.25
samples: 1000  # noise draws that bound the class's probability
selection: 100  # separate draws that choose the class
delta: 0.001  # the chance that one example's certificate is wrong
split: test  # test, val or train
limit: 1000  # evaluate only this many examples; null for all
seed: 0
