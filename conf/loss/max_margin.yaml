# max_i f_i - f_y, from the lectures. Constant logits minimize it: train with hinge instead.
_target_: learnlab.losses.MaxMargin
