# The digits as a table.
_target_: own_parts.Arrays
dtype: uint8
pixel_max: null
labels: plain
test: 0
validation: 0
