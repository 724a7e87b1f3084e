# The step size stays at lr.
_target_: learnlab.schedules.Constant
