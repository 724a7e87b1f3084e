"""A batch's gradient in pieces, and a limit on its length."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from learnlab.contracts.types import Params, Scalar

SHAPING = "shaped_gradient"  # the scope in which a traced step has what `Problem.gradient` changes


def mean_over_pieces(function: Callable[[Any, Array], Any], batch: Any, key: Array, pieces: int) -> Any:
    """`function(batch, key)`, which is a mean over examples, computed on one piece of the batch at a time.

    The last piece may be smaller than the others. Each has a key of its own.
    """
    leaves = jax.tree.leaves(batch)
    if pieces == 1 or not leaves:
        return function(batch, key)
    count = len(leaves[0])
    size = -(-count // pieces)
    whole, left = divmod(count, size)

    def share(first: Any, length: int) -> Any:
        piece = jax.tree.map(lambda leaf: jax.lax.dynamic_slice_in_dim(leaf, first, length), batch)
        return optax.tree.scale(length / count, function(piece, jax.random.fold_in(key, first)))

    if left:
        total = share(whole * size, left)
    else:
        total = optax.tree.zeros_like(jax.eval_shape(lambda: share(0, size)))
    return jax.lax.fori_loop(0, whole, lambda i, total: optax.tree.add(total, share(i * size, size)), total)


def clipped(gradient: Params, most: Scalar) -> Params:
    """Scaled down, if need be, to a norm of `most` over all its arrays."""
    return optax.tree.scale(most / jnp.maximum(optax.tree.norm(gradient), most), gradient)
