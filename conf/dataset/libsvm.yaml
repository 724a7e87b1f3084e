# @package _global_
# Your file in the sparse format of LIBSVM and SVMlight: dataset.path.
dataset:
  _target_: learnlab.data.files.libsvm.Libsvm
  path: ???
  test_path: null
  first_index: auto  # 0 or 1; auto is 0 only if the training file uses it
  max_index: 10000000  # a larger feature index is refused
  encoding: utf-8
  task: auto
  scale_target: auto  # centres and scales a regression target as the model needs; true also scales the losses
  validation: 0.1
  test: null  # the share held out where there is no test_path; by default 0.2
  split_seed: 0
  limit: null
  positive: null
  normalize: auto  # scales the features if any is beyond 10, or all are below 0.01
  sparse: auto  # whether to store only the inputs that are not 0; auto does where that halves the memory
  max_gb: 16  # the limit on peak memory for the data, with the copies that training makes
train:
  epochs: 10
  limit_lr: auto
  keep: auto
