defaults:
  - command
  - _self_

run: ???  # a run, a sweep, a comparison or a folder of them
output: null  # the folder for report.html and report/; by default the one above
detail: 6  # how many of a folder's newest results are shown in full, at most 50
panels: null  # columns of metrics.csv to draw as single panels, as in [val_accuracy]; by default the gap or validation loss
tensorboard: false  # whether to write event files too; needs tensorboardX

hydra:
  run:
    dir: .
