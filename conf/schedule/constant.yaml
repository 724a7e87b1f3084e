# A constant learning rate.
_target_: learnlab.schedules.Constant
