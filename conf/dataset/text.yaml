# @package _global_
# Your labelled messages, a row each, as bags of words: dataset.path.
dataset:
  _target_: learnlab.data.files.text.Text
  path: ???
  test_path: null
  input: null  # the messages' column; by default text or message, else the one with the most text
  target: null  # the labels' column; by default label, target, class or y, else the last other one
  features: presence  # of each word, or counts
  vocabulary: 10000  # the most words to keep
  missing: refuse  # drop leaves out the row; fill keeps an empty message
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
  normalize: none
  max_gb: 4  # the limit on memory for reading
train:
  epochs: 5
