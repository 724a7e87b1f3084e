defaults:
  - command
  - _self_

run: ???  # a run's folder
input: ???  # .npy, .npz, .csv or .tsv, one row an example
output: ???  # the .csv to write
trust: false  # whether code that the folder names, outside learnlab, may be imported

hydra:
  run:
    dir: .
