# max(0, 1 - margin).
_target_: learnlab.losses.Hinge
