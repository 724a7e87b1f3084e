"""SDCA's steps on a sparse linear model with one output, compiled by Numba.

XLA's loop for the same steps takes about three times as long: it checks every index, and cannot fetch a row
ahead.
"""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

AHEAD = 6  # steps between asking memory for a row and using it
LINE = 8  # numbers, at the least, in a line of the processor's cache


def _prefetching(typing: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        whole = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, whole, whole, whole])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, whole(0), whole(3), whole(1)])  # to read, into every cache, as data

    return numba.void(array, index), emit


_prefetch: Any = intrinsic(_prefetching)  # takes an array and an index


def _steps(
    columns: np.ndarray,
    values: np.ndarray,
    starts: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    w: np.ndarray,
    bias: np.ndarray,
    alpha: np.ndarray,
    settings: tuple[float, float, float, bool, bool],
) -> float:
    """Changes `w`, `bias` and `alpha`, and returns the summed loss. `weights` and `bias` may be empty."""
    lr, beta, threshold, is_logistic, is_unit = settings
    total, last = 0.0, len(rows) - 1
    for step in range(len(rows)):
        far, near, row = rows[min(step + 2 * AHEAD, last)], rows[min(step + AHEAD, last)], rows[step]
        _prefetch(starts, far)
        _prefetch(alpha, far)
        _prefetch(y, far)
        for entry in range(starts[near], starts[near + 1], LINE):
            _prefetch(columns, entry)
            _prefetch(values, entry)
        own_columns = columns[starts[row] : starts[row + 1]]
        own_values = values[starts[row] : starts[row + 1]]
        score, squares = 0.0, 0.0
        for entry in range(len(own_values)):
            weight = w[own_columns[entry]]
            score += own_values[entry] * (weight - min(max(weight, -threshold), threshold))
            squares += own_values[entry] * own_values[entry]
        scale = 1 / math.sqrt(squares) if is_unit and squares > 0 else 1.0
        score *= scale
        if len(bias):
            score += bias[0] - min(max(bias[0], -threshold), threshold)
        if is_logistic:
            margin = y[row] * score
            small = math.exp(-abs(margin))
            total += math.log1p(small) - min(margin, 0.0)
            slope = -y[row] * (small if margin > 0 else 1.0) / (1 + small)
        else:
            slope = score - y[row]
            total += slope * slope / 2
        v = (slope + alpha[row]) * (weights[row] if len(weights) else 1.0)
        alpha[row] -= beta * v
        for entry in range(len(own_values)):
            w[own_columns[entry]] -= lr * v * scale * own_values[entry]
        if len(bias):
            bias[0] -= lr * v
    return total


steps: Any = numba.njit(_steps, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
