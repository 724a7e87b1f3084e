"""The pass over all of a split, a block of rows at a time, which bounds its memory."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from learnlab.interfaces import Schema
from learnlab.interfaces.passes import discounted

BLOCK = 512  # the most rows in a block
BLOCK_TOKENS = 1024  # the most tokens in a block of text, unless one row has more
BLOCK_VALUES = 2**24  # the same for a table's features


def block_rows(schema: Schema) -> int:
    """The most examples that a model is given at once, outside a training step."""
    if schema.next_token:
        return max(1, BLOCK_TOKENS // schema.shape[0])
    return max(1, min(BLOCK, BLOCK_VALUES // schema.shape[0]))


def block_shape(count: int, most: int = BLOCK) -> tuple[int, int]:
    """The number of blocks, and their one size. The last one may run past `count`: that is padding."""
    blocks = -(-count // most)
    return blocks, -(-count // blocks)


def over_blocks(
    function: Callable[..., tuple[Any, Any]], count: int, *beside: Any, most: int = BLOCK, start: Any = None
) -> tuple[Any, Any]:
    """In compiled code, `function(rows, *its block of each array beside) -> (term, result)` for each block.

    Returns `start` plus all the terms, and the results stacked. Either may be None throughout.
    """
    blocks, size = block_shape(count, most)

    def one(total: Any, block: tuple[Array, Any]) -> tuple[Any, Any]:
        term, result = function(block[0] + jnp.arange(size), *block[1])
        return jax.tree.map(jnp.add, total, term), result

    with discounted(count / (blocks * size)):
        return jax.lax.scan(one, start, (size * jnp.arange(blocks), beside))


def host_blocks(count: int, most: int = BLOCK) -> Iterator[tuple[np.ndarray, int]]:
    """On the host: each block's rows, padded with the last row, and how many of them are not padding."""
    size = block_shape(count, most)[1]
    for first in range(0, count, size):
        yield np.minimum(np.arange(first, first + size, dtype=np.int32), count - 1), min(size, count - first)
