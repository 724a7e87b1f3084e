# Each kind of Flax layer.
_target_: own_parts.Own
kind: dropout
rate: 0.25
