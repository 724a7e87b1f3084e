defaults:
  - command
  - _self_

run: ???  # a run's folder
input: ???  # a file of the kind that the run was trained on, an image or a folder of them, .npy or .npz
output: ???  # the .csv to write
trust: false  # whether code that the folder names, outside learnlab, may be imported

# How to read the input, where the file does not tell. These mean what the dataset's keys do.
encoding: null  # by default the training file's
separator: null  # comma, semicolon, tab, pipe or space
quotes: null  # false if quotes are ordinary characters
decimal: null  # point or comma
date_order: null  # day_first or month_first; by default the training file's
header: null  # the header's line, or false for none
skip_lines: null  # a list of line numbers
missing: null  # refuse or fill; by default fill only if training did
max_gb: null  # the limit on memory; by default 4

hydra:
  run:
    dir: .
