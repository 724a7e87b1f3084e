# @package _global_
# 1.1 million characters of Shakespeare's plays, for a language model.
defaults:
  - override /model: transformer
  - override /optimizer: adamw
  - _self_
dataset:
  _target_: learnlab.data.builtin.shakespeare.TinyShakespeare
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
