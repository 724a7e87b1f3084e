defaults:
  - command
  - _self_

run: ???  # the folder of a finished comparison or scaling study
output: ???  # a config folder, which gets suite/NAME.yaml (or ladder/NAME.yaml) and the results beside it
name: null  # by default that of the suite or the ladder that the study ran
trust: false  # whether code that the folder names, outside learnlab, may be imported

hydra:
  run:
    dir: .
