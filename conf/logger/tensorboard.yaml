# Live TensorBoard event files, in each run's tensorboard/ folder. Needs the extra `tensorboard`.
tensorboard:
  _target_: learnlab.loggers.tensorboard.TensorBoard
