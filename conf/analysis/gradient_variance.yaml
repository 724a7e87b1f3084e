# The exact variance of the stochastic gradient at the saved iterate, beside the method's own estimator's.
_target_: learnlab.analysis.gradient_variance.GradientVariance
