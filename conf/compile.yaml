# Takes the keys of `train`, and with -m a sweep.
defaults:
  - train
  - _self_
  - ladder: null

device: h100  # or a100, or a100_40gb
devices: 1
ladder: null  # compiles each of its rungs, for one optimizer
output: null  # the folder for compile.json and the HLO; by default a new one under outputs/
