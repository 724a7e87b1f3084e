# @package _global_
# Your labelled messages, a row each, as bags of words: dataset.path.
dataset:
  _target_: learnlab.data.files.text.Text
  path: ???
  test_path: null
  input: null  # the messages' column; by default text or message, else the one with the most text
  target: null  # the labels' column; by default label, target, class or y, else the last other one
  features: presence  # of each word; or counts, or tfidf
  word_pairs: false  # whether two neighbouring words are a feature too
  vocabulary: 10000  # the most words to keep
  missing: fill  # keeps an empty message; drop leaves out the row; refuse stops
  no_label: null  # the labels that stand for none; by default NA, N/A, NaN, null and ?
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
  normalize: none
  sparse: auto  # whether to store only the inputs that are not 0; auto does where that halves the memory
  max_gb: 16  # the limit on peak memory for the data, with the copies that training makes
train:
  epochs: 5
  limit_lr: auto
