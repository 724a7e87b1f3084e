# Loss and accuracy on a split, with an exact confidence interval and a confusion matrix; residuals for regression.
_target_: learnlab.analysis.accuracy.Accuracy
split: test  # test, val or train
limit: null  # evaluate only this many examples
delta: 0.05  # the confidence level is 1 - delta
