# @package _global_
# Draws from a Gaussian, whose density is to be fitted.
defaults: [{override /model: null}, {override /loss: null}, _self_]
dataset: {_target_: density.Density, mean: 2.0}
train: {steps: 300, eval_every: 30, batch_size: 64}
