# 1 / (mu k + 1 / lr), which gives SGD its 1/k rate.
_target_: learnlab.schedules.StronglyConvex
mu: auto  # the problem's strong convexity
check: [optimizer=sgd, schedule.mu=0.01]
