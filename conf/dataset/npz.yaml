# @package _global_
# Your NumPy arrays x and y, of features or images: dataset.path.
dataset:
  _target_: learnlab.data.files.npz.Npz
  path: ???
  test_path: null
  input: null  # the arrays' names; by default x and y, or x_train, y_train, x_test and y_test
  target: null
  labels_path: null  # an .npy file of targets, for a sparse matrix that scipy.sparse.save_npz wrote
  test_labels_path: null
  task: auto
  scale_target: auto  # centres and scales a regression target as the model needs; true also scales the losses
  validation: auto  # the share held out; auto is the file's x_val and y_val, or else 0.1
  test: null  # the share held out where there is no test_path; by default 0.2
  split_seed: 0
  limit: null
  positive: null
  normalize: auto  # standard, but none for a sparse matrix
  max_gb: 16  # the limit on peak memory for the data, with the copies that training makes
train:
  epochs: auto
  limit_lr: auto
  keep: auto
