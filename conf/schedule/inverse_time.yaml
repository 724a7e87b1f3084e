# lr / (1 + k / timescale).
_target_: learnlab.schedules.InverseTime
timescale: 1.0
check: [optimizer=sgd]
