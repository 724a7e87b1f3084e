# Hydra's basic sweeper, without its cost of composing every trial beforehand.
_target_: hydra_plugins.learnlab_plugins.GridSweeper
params: null
