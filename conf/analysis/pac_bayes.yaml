# A PAC-Bayes bound on the error of a run with posterior=gaussian.
_target_: learnlab.lectures.bounds.pac_bayes.PacBayes
delta: 0.05  # the chance that the bound fails
draws: 20000  # networks, from which the training error is estimated
examples: 32  # for each of them
trials: auto  # how many runs this one was chosen from; never fewer than its sweep or comparison has
seed: 0
