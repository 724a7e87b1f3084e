# Live logging to Weights & Biases, one W&B run for each run or trial. Needs the extra `wandb`.
wandb:
  _target_: learnlab.loggers.wandb.Wandb
  project: null  # by default WANDB_PROJECT, or W&B's own choice
  entity: null  # the user or team; by default WANDB_ENTITY, or the account's
  group: null  # by default the name of the sweep's or comparison's folder
  tags: []
  mode: null  # online or offline; by default WANDB_MODE, or online
  timeout: 30  # the most seconds to wait for W&B when a run starts or ends
