"""Gradient accumulation and global-norm clipping."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from learnlab.interfaces.mesh import shard_examples
from learnlab.interfaces.types import Params, Scalar

SHAPING = "shaped_gradient"  # the scope in which a traced step has what `Problem.gradient` changes


def accumulate(function: Callable[[Any, Array], Any], batch: Any, key: Array, micro_batches: int) -> Any:
    """Compute `function(batch, key)`, a mean over examples, one micro-batch at a time.

    The last micro-batch may be smaller than the others. Each has a key of its own, and is divided among the
    devices. The loop only adds: XLA then moves the gradient's all-reduce out of it, which a factor prevents.
    """
    leaves = jax.tree.leaves(batch)
    if micro_batches == 1 or not leaves:
        return function(batch, key)
    count = len(leaves[0])
    size = -(-count // micro_batches)
    whole, left = divmod(count, size)
    stacked = jax.tree.map(lambda leaf: leaf[: whole * size].reshape(whole, size, *leaf.shape[1:]), batch)
    stacked = shard_examples(stacked, axis=1)

    def mean(micro_batch: Any, first: Any) -> Any:
        return function(shard_examples(micro_batch), jax.random.fold_in(key, first))

    def term(number: Any) -> Any:
        return mean(jax.tree.map(lambda leaf: jnp.asarray(leaf)[number], stacked), number * size)

    zeros = optax.tree.zeros_like(jax.eval_shape(lambda: term(0)))
    total = jax.lax.fori_loop(0, whole, lambda number, total: optax.tree.add(total, term(number)), zeros)
    if left:
        last = mean(jax.tree.map(lambda leaf: leaf[whole * size :], batch), whole * size)
        total = optax.tree.add_scale(total, left / size, last)
    return optax.tree.scale(size / count, total)


def clip_by_global_norm(gradient: Params, max_norm: Scalar, norm: Array) -> Params:
    """Scale a gradient of this `norm` down, if need be, to `max_norm`."""
    return optax.tree.scale(max_norm / jnp.maximum(norm, max_norm), gradient)
