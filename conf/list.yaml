defaults:
  - command
  - _self_

hydra:
  run:
    dir: .
