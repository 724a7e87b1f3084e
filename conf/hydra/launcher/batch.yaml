# Runs all of a sweep's trials in this process, sharing compiled programs.
_target_: hydra_plugins.learnlab_plugins.BatchLauncher
