# @package _global_
# Any classification dataset that TFDS has prepared on this machine, by dataset.name.
dataset:
  _target_: learnlab.data.builtin.tfds.Prepared
  name: ???  # NAME[/CONFIG][:VERSION]
  path: null  # TFDS's data folder; by default TFDS_DATA_DIR, or ~/tensorflow_datasets
  input: null  # feature names; by default the dataset's supervised keys
  target: null
  train_split: train
  test_split: auto  # the split named test, if there is one
  size: null  # N or [HEIGHT,WIDTH] to resize images to
  task: auto
  validation: 0.1
  test: null
  split_seed: 0
  limit: null
  positive: null
  normalize: standard
train:
  epochs: 5
