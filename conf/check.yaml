# Takes the keys of `train`.
defaults:
  - train
  - _self_

hydra:
  run:
    dir: .
