# Takes the keys of `train`, and with -m a sweep.
defaults:
  - train
  - _self_

device: h100  # or a100, or a100_40gb
devices: 1
output: null  # the folder for compile.json and the HLO; by default a new one under outputs/
