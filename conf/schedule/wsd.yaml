# Warm-up, stable, decay (WSD): the learning rate holds, and falls linearly at the end.
_target_: learnlab.schedules.Wsd
steps: auto  # the length of the run
warmup: 0  # in steps
warmup_fraction: null  # the warm-up as a share of the steps, in place of warmup
decay_fraction: 0.2  # the share of the steps over which it falls
floor: 0.0  # the final learning rate, as a fraction of lr
check: [optimizer=sgd]
