"""Counts the floating-point operations of a traced function's matrix multiplications and convolutions."""

import math
from typing import Any

from jax.extend.core import jaxprs_in_params


def matmul_flops(jaxpr: Any) -> int:
    """A multiply-add counts as two. A scan's body counts for each turn, and a branch as its costliest arm."""
    total = 0
    for equation in jaxpr.eqns:
        name, params = equation.primitive.name, equation.params
        if name == "dot_general":
            (contracted, _), _ = params["dimension_numbers"]
            terms = math.prod(equation.invars[0].aval.shape[axis] for axis in contracted)
            total += 2 * terms * equation.outvars[0].aval.size
        elif name == "ragged_dot_general":  # each entry on the left meets one row of one group's matrix
            numbers, right = params["ragged_dot_dimension_numbers"], equation.invars[1].aval
            (_, contracted), (_, batched) = numbers.dot_dimension_numbers
            shared = {*contracted, *batched, *numbers.rhs_group_dimensions}
            columns = math.prod(size for axis, size in enumerate(right.shape) if axis not in shared)
            total += 2 * equation.invars[0].aval.size * columns
        elif name == "conv_general_dilated":
            kernel = equation.invars[1].aval
            terms = kernel.size // kernel.shape[params["dimension_numbers"].rhs_spec[0]]
            total += 2 * terms * equation.outvars[0].aval.size
        elif inner := list(map(matmul_flops, jaxprs_in_params(params))):
            total += max(inner) * (params["length"] if name == "scan" else 1)
    return total
