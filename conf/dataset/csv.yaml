# @package _global_
# Your table of numbers, dates and categories, as text, ARFF or Parquet: dataset.path, dataset.target.
dataset:
  _target_: learnlab.data.files.tabular.Csv
  path: ???
  test_path: null
  target: null  # a name, or a position from 1; by default label, target, class or y, else the last column
  columns: null  # the inputs; by default all others, but for those that only identify rows
  ignore: []
  categorical: []  # columns of numbers that are really names
  missing: fill  # the training mean, or no category; drop leaves out the row; refuse stops
  no_label: null  # the labels that stand for none; by default NA, N/A, NaN, null and ?
  decimal: auto  # point or comma
  date_order: null  # day_first or month_first, where no cell tells
  encoding: utf-8
  separator: auto  # comma, semicolon, tab, pipe or space
  quotes: auto  # false if quotes are ordinary characters
  header: auto  # the header's line, or false for none
  skip_lines: []  # line numbers in path
  test_skip_lines: []  # line numbers in test_path
  task: auto
  scale_target: auto  # centres and scales a regression target as the model needs; true also scales the losses
  validation: 0.1
  test: null  # the share held out where there is no test_path; by default 0.2
  split_seed: 0
  limit: null
  positive: null
  normalize: standard
  sparse: auto  # whether to store only the inputs that are not 0; auto does where that halves the memory
  max_gb: 16  # the limit on peak memory for the data, with the copies that training makes
train:
  epochs: auto
  limit_lr: auto
  keep: auto
