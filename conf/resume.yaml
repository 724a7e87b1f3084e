defaults:
  - command
  - _self_

run: ???  # the folder of a run, a sweep or a comparison
train:
  epochs: null  # any of these may raise the run's length
  steps: null
  tokens: null
output: null  # a new folder, into which to branch a run under schedule=wsd
trust: false  # whether code that the folder names, outside learnlab, may be imported

hydra:
  run:
    dir: .
