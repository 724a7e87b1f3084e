# A language model with a width.
_target_: own_wide.Wide
width: 16
