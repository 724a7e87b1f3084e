# @package _global_
# Your images, in a folder for each class: dataset.path.
dataset:
  _target_: learnlab.data.files.image_folder.ImageFolder
  path: ???
  test_path: null
  size: null  # N or [HEIGHT,WIDTH] to resize to; by default all must have one size
  channels: auto  # 1 or 3; auto is 1 if every training image is grey
  task: auto
  validation: 0.1
  test: null  # the share held out where there is no test_path; by default 0.2
  split_seed: 0
  limit: null
  positive: null
  normalize: standard
  max_gb: 16  # the limit on peak memory for the data, with the copies that training makes
train:
  epochs: 30
