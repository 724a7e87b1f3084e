# An affine part plus squares of linear forms (depth 2), or products of three (depth 3).
_target_: learnlab.lectures.geco.polynomial.Polynomial
depth: 2
width: 64  # units
init_scale: auto  # directions start at init_scale * N(0, 1/fan_in): 0.1 at depth 2, 0.3 at depth 3
