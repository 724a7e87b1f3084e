# @package _global_
# ResNet-50 on ImageNet, streamed from dataset.path and dataset.test_path. Its accuracy is unmeasured.
defaults:
  - override /optimizer: momentum
  - override /schedule: cosine
  - override /regularizer: [l2, augment]
  - override /model: resnet
  - override /dataset: image_folder
  - _self_
dataset:
  size: 224
  channels: 3
  validation: 0.01
model:
  channels: [64, 128, 256, 512]
  blocks: [3, 4, 6, 3]
  bottleneck: true
  downsample: true
optimizer:
  lr: 0.1
  nesterov: true
schedule:
  warmup: 25000  # five epochs
regularizer:
  augment:
    shift: 0.0
    crop: 0.6
    flip: 0.5
    rotation: 0.0
train:
  epochs: 90
  batch_size: 256
  eval_every: 50000  # each evaluation reads the whole training split
  precision: bfloat16
  shard: batch
  stream: true
