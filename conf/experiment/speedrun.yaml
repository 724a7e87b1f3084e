# @package _global_
# The model and the tuned Muon of modded-nanogpt's optimizer track. It needs a GPU; docs/language-models.md lists the departures.
defaults:
  - override /optimizer: muon
  - override /schedule: wsd
  - override /model: llama
  - override /dataset: fineweb
  - _self_
dataset:
  shards: 18
  context: 1024
model:
  layers: 12
  heads: 6
  width: 768
  activation: relu2
  bias: true
  embedding_norm: true
  norm_eps: 1.0e-7
  rope_base: 1280.58  # 1024^(32/31), so that the 32 frequencies run from 1 to 1/1024
  rope_fraction: 0.5
  attention_scale: 0.12
  logit_cap: 15
  init: zero_outputs
optimizer:
  lr: 0.025
  weight_decay: 0.05
  coefficients: convergent
  ns_steps: 12
  adam_lr: 0.015
  adam_b1: 0.8
  adam_eps: 1.0e-10
  adam_weight_decay: 0.001
  lr_scale:
    embedding: 46.667  # 0.7
    head: 0.26667  # 0.004
schedule:
  decay_fraction: 0.7
train:
  epochs: null
  steps: 3250
  batch_size: 512
  micro_batch_size: 32
  eval_every: 125
