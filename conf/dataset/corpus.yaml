# @package _global_
# Your text, JSON Lines or Parquet file, or a folder of them, for a language model: dataset.path.
defaults:
  - override /model: transformer
  - override /optimizer: adamw
  - _self_
dataset:
  _target_: learnlab.data.tokens.corpus.Corpus
  path: ???  # in a folder, files with names such as valid.txt and test.txt are those splits
  val_path: null  # a file or a folder for validation, in place of the share below
  test_path: null
  field: text  # that holds a record's text or its turns, or several, as [instruction,input,output]; null reads every file as plain text
  pattern: '*'  # which files of a folder to read, such as *.txt
  encoding: utf-8
  find_copies: true  # leaves out copied documents before splits are cut, and reports the overlap of given splits
  context: 64  # the context length, in tokens
  stride: null  # tokens from one training window to the next; by default the context. Lower it for many epochs
  tokenizer: auto  # characters, bytes, a tokenizer.json, a tokenizer.model, their folder or a hub name; auto is that of the starting weights, or else characters
  validation: 0.05
  test: 0.05
  limit: null
train:
  epochs: 1
  batch_size: 16
  eval_every: 500
  eval_examples: 256
