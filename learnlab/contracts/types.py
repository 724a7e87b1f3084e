"""The names of the values that pass between components."""

import enum
from typing import Any, Literal, NamedTuple

import numpy as np
from jax import Array

Params = Any  # a pytree of arrays
State = Any  # an optimizer's own pytree; its shapes and dtypes never change
Scalar = float | Array
Precision = Literal["float32", "tensorfloat32", "bfloat16", "float64"]

ModelState = Any  # a pytree of the arrays that a model has beside its parameters


def storage_dtype(precision: Precision) -> np.dtype:
    """The dtype of parameters, optimizer state and losses; bfloat16 applies only inside a model."""
    return np.dtype("float64" if precision == "float64" else "float32")


class Ratio(NamedTuple):
    """A metric that the host divides in float64, so that 978 of 1000 is exactly 0.978."""

    total: Array
    size: Scalar


Metrics = dict[str, Scalar | Ratio]


class Budget(NamedTuple):
    steps: int
    batch_size: int | None  # None for the whole training split
    steps_per_epoch: int


class Stream(enum.IntEnum):
    """The purposes of a seed's independent random streams. The numbers are part of every stored result."""

    MODEL = 0
    OPTIMIZER = 1
    BATCHES = 2
    STEP = 3
    REFRESH = 4
    REVIEW = 5
    MONITOR = 6
