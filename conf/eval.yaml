defaults:
  - command
  - _self_
  - analysis: accuracy

run: ???  # the folder of a run, a sweep or a comparison
output: null  # the folder for the results; by default eval/<analysis> in the run's folder
trust: false  # whether code that the folder names, outside learnlab, may be imported

hydra:
  run:
    dir: .
