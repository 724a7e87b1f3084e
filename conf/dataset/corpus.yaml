# @package _global_
# Your text file, or a folder of them, for a language model: dataset.path.
defaults:
  - override /model: transformer
  - override /optimizer: adamw
  - _self_
dataset:
  _target_: learnlab.data.tokens.corpus.Corpus
  path: ???
  pattern: '*'  # which files of a folder to read, such as *.txt
  encoding: utf-8
  context: 64  # the tokens in a window
  stride: null  # tokens from one training window to the next; by default the context. Lower it for many epochs
  tokenizer: auto  # characters, bytes, a tokenizer.json or a hub name; auto is model.pretrained's, or else characters
  validation: 0.05
  test: 0.05
  limit: null
train:
  epochs: 1
  batch_size: 16
  eval_every: 500
  eval_examples: 256
