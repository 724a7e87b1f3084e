# lr / sqrt(1 + k / timescale).
_target_: learnlab.schedules.InverseSqrt
timescale: 1.0
check: [optimizer=sgd]
