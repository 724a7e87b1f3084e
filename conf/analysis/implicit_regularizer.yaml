# How much a transformation of the inputs raises the loss, beside its first-order prediction.
_target_: learnlab.analysis.implicit_regularizer.ImplicitRegularizer
# fgsm, gradient, noise, dropout, mixup, cutout, shift, crop, flip, rotation, brightness or contrast
transformation: fgsm
strength: auto  # its eps, sigma, rate and so on, in the regularizer's units; auto is a small usual one
norm: linf  # or l2; for fgsm
samples: 8  # draws of a random transformation for each example
split: train  # train, val or test
limit: 1000  # evaluate only this many examples; null for all
seed: 0
