"""Passes over a split, a block at a time, so that the device never holds more than one block's work."""

from collections.abc import Callable, Iterator
from typing import Any, cast

import jax
import numpy as np

from learnlab.data.dataset import Split
from learnlab.data.normalization import raw_inputs
from learnlab.interfaces import Batch
from learnlab.workloads.blocks import BLOCK, BLOCK_VALUES, host_blocks


def bound(function: Callable[..., Any], tree: Any) -> Callable[..., Any]:
    """Compile `function(tree, *arguments)` as a function of the arguments.

    The tree's arrays go to the device once and are passed in, where a closure would compile them in.
    """
    leaves, structure = jax.tree.flatten(tree)
    arrays = {i: jax.device_put(v) for i, v in enumerate(leaves) if isinstance(v, np.ndarray | jax.Array)}

    @jax.jit
    def compiled(arrays: dict[int, Any], *arguments: Any) -> Any:
        whole = jax.tree.unflatten(structure, [arrays.get(i, v) for i, v in enumerate(leaves)])
        return function(whole, *arguments)

    return lambda *arguments: compiled(arrays, *arguments)


def seed_key(seed: int) -> jax.Array:
    return jax.random.key(np.uint32(seed), impl="threefry2x32")


def blocks(split: Split, dtype: np.dtype, most: int = BLOCK) -> Iterator[tuple[Batch, int]]:
    """Batches of one size, each with the number of its examples that are not padding."""
    for rows, real in host_blocks(len(split.y), max(1, min(most, BLOCK_VALUES // split.x.shape[1]))):
        y = split.y[rows]
        y = y.astype(dtype) if y.dtype.kind == "f" else y
        yield Batch(raw_inputs(split.x[rows], dtype), y, cast(Any, rows)), real


def each(function: Callable[[Batch], Any], split: Split, dtype: np.dtype, most: int = BLOCK) -> Any:
    """Gather on the host the pytree that `function` gives for each example."""
    parts = [
        jax.tree.map(lambda values, real=real: np.asarray(values)[:real], function(batch))
        for batch, real in blocks(split, dtype, most)
    ]
    return jax.tree.map(lambda *values: np.concatenate(values), *parts)
