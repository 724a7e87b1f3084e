"""A matrix with one row for each training example, used a block of rows at a time."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from learnlab.workloads.blocks import block_shape, over_blocks
from learnlab.workloads.solver import Fitting

BLOCK_ROWS = 256


class Blocks:
    """Kept in memory if `keep`, and otherwise computed afresh in each pass. Rows of padding are zero."""

    def __init__(self, size: int, make: Callable[[Array], Array], keep: bool) -> None:
        self.size, self._shape = size, block_shape(size, BLOCK_ROWS)
        self._make = lambda rows: jnp.where(rows[:, None] < size, make(rows), 0)
        self._kept = None
        if keep:
            _, self._kept = over_blocks(lambda rows: (None, self._make(rows)), size, most=BLOCK_ROWS)

    def cut(self, array: Array) -> Array:
        """An array with one row per example, padded with zeros and cut into the same blocks."""
        padded = jnp.pad(array, ((0, math.prod(self._shape) - self.size), (0, 0)))
        return padded.reshape(*self._shape, -1)

    def sweep(self, function: Callable[..., tuple[Any, Any]], *beside: Array) -> tuple[Any, Any]:
        """One pass of `function(block, *the same block of each cut array) -> (total, rows)`.

        Returns the sum of the totals, and the rows as cut arrays.
        """

        def one(rows: Array, kept: Array | None, *others: Array) -> tuple[Any, Any]:
            return function(self._make(rows) if kept is None else kept, *others)

        def first_total() -> Any:
            blocks = jax.tree.map(lambda leaf: leaf[0], (self._kept, *beside))
            return one(jnp.arange(self._shape[1]), *blocks)[0]

        zeros = optax.tree.zeros_like(jax.eval_shape(first_total))
        return over_blocks(one, self.size, self._kept, *beside, most=BLOCK_ROWS, start=zeros)

    def mean(self, function: Callable[..., Any], *beside: Array) -> Any:
        """The sum of `function` over the blocks, divided by the number of examples."""
        total, _ = self.sweep(lambda *parts: (function(*parts), None), *beside)
        return optax.tree.scale(1 / self.size, total)


class OneBlock(Blocks):
    """A sparse matrix, whose products need no blocks."""

    def __init__(self, matrix: Any) -> None:
        self.matrix, self.size, self._shape = matrix, len(matrix), (1, len(matrix))

    def sweep(self, function: Callable[..., tuple[Any, Any]], *beside: Array) -> tuple[Any, Any]:
        total, rows = function(self.matrix, *(array[0] for array in beside))
        return total, jax.tree.map(lambda leaf: leaf[None], rows)


def input_rows(problem: Fitting, keep: bool) -> Blocks:
    """The normalized training inputs."""
    if problem.sparse_batches:
        return OneBlock(problem.inputs())
    return Blocks(problem.size, problem.inputs, keep)


def ratio(top: Array, bottom: Array) -> Array:
    """Zero where `bottom` is, as for an output that is already solved exactly."""
    return jnp.where(bottom > 0, top / bottom, 0)
