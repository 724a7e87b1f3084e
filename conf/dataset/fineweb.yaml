# @package _global_
# FineWeb, as the shards of GPT-2 tokens that modded-nanogpt trains on. Each is a download of 200 MB.
defaults:
  - override /model: llama
  - override /optimizer: adamw
  - _self_
dataset:
  _target_: learnlab.data.builtin.fineweb.Fineweb
  shards: 1  # training shards, of 100 million tokens each
  source: ${oc.env:HF_ENDPOINT,https://huggingface.co}/datasets/kjj0/fineweb10B-gpt2/resolve/main  # or a mirror's folder
  vocabulary: 50304  # GPT-2's 50,257, padded; give 50257 for model.pretrained
  context: 1024  # the context length, in tokens
  stride: null  # tokens from one training window to the next; by default the context
  eval_windows: null  # measure each held-out split on this many evenly spaced windows; null takes all 10,485,760 tokens
  limit: null
train:
  stream: true
  epochs: 1
  batch_size: 16
  eval_every: 500
  eval_examples: 256
