defaults:
  - command
  - _self_
  - analysis: accuracy

run: ???  # a run's folder
output: null  # the folder for the results; by default eval/<analysis> in the run's folder
trust: false  # whether code that the folder names, outside learnlab, may be imported

hydra:
  run:
    dir: .
