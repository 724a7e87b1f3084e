# A later line may override an earlier group: a dataset may need no model, and a preset chooses any.
defaults:
  - _self_
  - command
  - optimizer: acc_sgd
  - schedule: constant
  - regularizer: none
  - monitor: null
  - logger: null
  - posterior: null
  - loss: auto
  - model: mlp
  - dataset: digits
  - workload: null
  - experiment: null
  - override hydra/sweeper: grid
  - override hydra/launcher: batch

seed: 0
train:
  epochs: 5  # a dataset may set its own; auto is 30, but up to 1,000 on few examples and down to 3 on very many
  tokens: null  # a language model's length, in tokens; wins over epochs
  steps: null  # wins over both
  batch_size: 128  # or full
  eval_every: null  # in steps; by default one epoch, or one round of a method that has rounds
  precision: auto  # auto is bfloat16 mixed precision for a language model on an accelerator, and otherwise float32
  deterministic: false  # whether a GPU must repeat a run to the last bit, at some cost in speed
  debug: false  # whether to stop at the first value that is not finite, with a traceback to where it arose
  optimum: auto  # whether to solve a convex problem first, for `gap`; auto does where that is quick
  checkpoint_every: auto  # in steps; auto keeps saving under 2% of the time
  width: auto  # how many of a sweep's trials run at once on a device; 1 runs them strictly in turn
  shard: auto  # parallelism across devices: trials, batch (data parallelism), fsdp or none
  stream: false  # whether to keep the examples off the device, and read each batch ahead of its step
  running_statistics: false  # whether batch norm keeps running averages, or measures its statistics at each evaluation
  metric: auto  # by which a sweep is ranked, `keep` chooses and `patience` waits; auto ranks by the workload's own, and keeps and waits by the loss
  keep: last  # or best, the model with the best validation score; auto is best for a network on your own file
  limit_lr: false  # whether to lower the learning rate to what the curvature allows; auto does while the learning rate is the optimizer's default
  clip: null  # gradient clipping: the maximum global norm
  accumulate: null  # gradient accumulation: the number of micro-batches in each batch
  micro_batch_size: null  # gradient accumulation, by the micro-batch size on each device
  average: null  # the decay of an exponential moving average (EMA) of the weights, or uniform (SWA) from the share train.average_start (0.75) of the run; the average is evaluated and saved
  patience: null  # early stopping: the number of evaluations without a better validation score
  init_from: null  # a run whose weights to start from
  eval_examples: null  # measure the training metrics on this many examples, and not on all
  parameterization: auto  # standard, or mup, under which hyperparameters mean at any size what they do at the base size; auto is mup on a ladder
  base_width: null  # of muP's base model; by default 128
  base_depth: null  # its layers; by default as many as the model has
  base_heads: null  # its attention heads; by default each is as wide as the model's
  per_job: 16  # the most trials in one job of a hydra/launcher such as submitit_slurm

hydra:
  callbacks:
    learnlab:
      _target_: learnlab.cli.hooks.CloseSweep
