# A linear warm-up, then a linear decay.
_target_: learnlab.schedules.LinearDecay
steps: auto  # the length of the run
warmup: 0  # in steps
warmup_fraction: null  # the warm-up as a share of the steps, in place of warmup
floor: 0.0  # the final learning rate, as a fraction of lr
check: [optimizer=sgd]
