defaults:
  - command
  - _self_

run: ???  # the folder of a finished comparison or scaling study, or of a run on a workload's file
output: ???  # a config folder, which gets suite/NAME.yaml (or ladder/NAME.yaml) and the results beside it; for a run, FILE.safetensors
name: null  # by default that of the suite or the ladder that the study ran
trust: false  # whether code that the folder names, outside learnlab, may be imported

hydra:
  run:
    dir: .
