# @package _global_
# Your files of token ids, memory-mapped: bare arrays, llm.c's shards, Megatron's .bin and .idx, or .npy.
defaults:
  - override /model: llama
  - override /optimizer: adamw
  - _self_
dataset:
  _target_: learnlab.data.tokens.pretokenized.Tokens
  path: ???  # a file, a folder or a pattern; among several files, names such as val.bin are those splits
  val_path: null  # files for validation, in place of the share below
  test_path: null
  vocabulary: ???  # the number of ids. A GPU is quickest with a multiple of 64, such as 50304 for GPT-2's
  dtype: auto  # of a file without a header; auto finds it from the first values
  skip_padding: true  # leaves out what an attention_mask.npy masks, the padding of rows, and filler at a file's end
  find_copies: true  # leaves out copied documents before splits are cut, and checks the splits for overlap
  end_of_document: null  # the id that ends a document, by which copies are found in a flat file
  context: 64  # the context length, in tokens
  stride: null  # tokens from one training window to the next; by default the context
  validation: 0.05
  test: 0.05
  eval_windows: 1024  # measure each held-out split on this many evenly spaced windows; null takes all
  limit: null
train:
  stream: true
  epochs: 1
  batch_size: 16
  eval_every: 500
  eval_examples: 256
