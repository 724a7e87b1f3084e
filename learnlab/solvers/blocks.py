"""A matrix with one row for each training example, used a block of rows at a time."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

BLOCK_ROWS = 256


class Blocks:
    """Kept in memory if `keep`, and otherwise computed afresh in each pass. Rows of padding are zero."""

    def __init__(self, size: int, make: Callable[[Array], Array], keep: bool) -> None:
        count = -(-size // BLOCK_ROWS)
        self.size = size
        self._rows = jnp.arange(count * -(-size // count)).reshape(count, -1)
        self._make = lambda rows: jnp.where(rows[:, None] < size, make(rows), 0)
        self._kept = jax.lax.map(self._make, self._rows) if keep else None

    def cut(self, array: Array) -> Array:
        """An array with one row an example, padded with zeros and cut into the same blocks."""
        padded = jnp.pad(array, ((0, self._rows.size - self.size), (0, 0)))
        return padded.reshape(*self._rows.shape, -1)

    def sweep(self, function: Callable[..., tuple[Any, Any]], *beside: Array) -> tuple[Any, Any]:
        """One pass of `function(block, *the same block of each cut array) -> (total, rows)`.

        Returns the sum of the totals, and the rows as cut arrays.
        """

        def one(part: Any) -> tuple[Any, Any]:
            rows, kept, others = part
            return function(self._make(rows) if kept is None else kept, *others)

        def add(total: Any, part: Any) -> tuple[Any, Any]:
            found, rows = one(part)
            return optax.tree.add(total, found), rows

        parts = self._rows, self._kept, beside
        shapes = jax.eval_shape(lambda: one(jax.tree.map(lambda leaf: leaf[0], parts))[0])
        return jax.lax.scan(add, jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes), parts)

    def mean(self, function: Callable[..., Any], *beside: Array) -> Any:
        """The sum of `function` over the blocks, divided by the number of examples."""
        return optax.tree.scale(
            1 / self.size, self.sweep(lambda *parts: (function(*parts), None), *beside)[0]
        )
