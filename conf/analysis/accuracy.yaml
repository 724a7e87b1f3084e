# Loss and accuracy on a split, with an exact interval and a confusion matrix; residuals for regression.
_target_: learnlab.analysis.accuracy.Accuracy
split: test  # test, val or train
limit: null  # use only the split's first examples
delta: 0.05  # the interval's confidence is 1 - delta
