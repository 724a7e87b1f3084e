# @package _global_
# What every command tells Hydra. learnlab writes a run's folder itself, once its config is accepted.
defaults:
  - override /hydra/job_logging: none
  - override /hydra/hydra_logging: none
  - _self_

hydra:
  output_subdir: null
  job:
    name: learnlab
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}-${now:%f}
  sweep:
    dir: ${hydra.run.dir}
  help:
    template: |
      Usage: learnlab ${hydra:job.config_name} [KEY=VALUE ...] [FLAGS]

      Keys, with their present values (`learnlab list` shows each group's options):

      $CONFIG
      Flags: -m to sweep; --cfg job to print the config; --config-dir DIR for options of your own;
      --hydra-help for the rest.
