# A linear warm-up, then half a cosine.
_target_: learnlab.schedules.Cosine
steps: auto  # the length of the run
warmup: 0  # in steps
floor: 0.0  # the last step size, as a fraction of lr
check: [optimizer=sgd]
