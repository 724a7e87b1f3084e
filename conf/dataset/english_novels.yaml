# @package _global_
# 100 English novels, 78 million bytes, with whole authors held out.
defaults:
  - override /model: llama
  - override /optimizer: adamw
  - _self_
dataset:
  _target_: learnlab.data.builtin.novels.EnglishNovels
  context: 64  # the context length, in tokens
  stride: null  # tokens from one training window to the next; by default the context
  tokenizer: bytes  # or characters, a tokenizer.json, a tokenizer.model, their folder or a hub name; auto is that of the starting weights
  eval_windows: 1024  # measure each held-out split on this many evenly spaced windows; null takes all
  limit: null
train:
  epochs: 1
  batch_size: 16
  eval_every: 500
  eval_examples: 256
