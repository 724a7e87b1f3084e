# @package _global_
# Your table of numbers and categories, parted by commas, semicolons or tabs: dataset.path, dataset.target.
dataset:
  _target_: learnlab.data.files.tabular.Csv
  path: ???
  test_path: null
  target: null  # a name, or a position from 1; by default label, target, class or y, else the last column
  columns: null  # the inputs; by default all others, but for those that only identify rows
  ignore: []
  categorical: []  # columns of numbers that are really names
  missing: refuse  # drop leaves out the row; fill puts the training mean, or no category
  decimal: auto  # point or comma
  encoding: utf-8
  separator: auto  # comma, semicolon, tab or pipe
  quotes: auto  # false if quotes are ordinary characters
  header: auto  # the header's line, or false for none
  skip_lines: []  # line numbers in path
  test_skip_lines: []  # line numbers in test_path
  task: auto
  scale_target: false  # whether to standardize a regression target; predictions keep your units
  validation: 0.1
  test: null  # the share held out where there is no test_path; by default 0.2
  split_seed: 0
  limit: null
  positive: null
  normalize: standard
  max_gb: 4  # the limit on memory for reading
train:
  epochs: 30
