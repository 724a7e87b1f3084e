# log(1 + exp(-y f)), for two classes.
_target_: learnlab.losses.Logistic
