"""How traced code divides its work among the devices, when the step is data parallel."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from learnlab._system import hardware

BATCH_AXIS = "examples"  # the mesh has it while a step is traced for train.shard=batch or fsdp
FSDP_AXIS = "fsdp"  # it also has this, of length 1, if the parameters are divided along BATCH_AXIS


def batch_devices() -> int:
    """The number of devices that share each batch."""
    return jax.sharding.get_abstract_mesh().shape.get(BATCH_AXIS, 1)


def shard_examples(tree: Any, axis: int = 0) -> Any:
    """Divide each array among the devices, along its axis of examples."""
    return _constrained(tree, jax.P(*[None] * axis, BATCH_AXIS))


def replicate(tree: Any) -> Any:
    """Give every device the whole of each array. Under FSDP this is the all-gather of the parameters."""
    return _constrained(tree, jax.P())


def is_fsdp() -> bool:
    return FSDP_AXIS in jax.sharding.get_abstract_mesh().shape


def gathering_twice(layer: Callable[..., Any]) -> Callable[..., Any]:
    """Have a scanned layer's backward pass gather again what it replicates, so that this is not kept.

    The results of matrix multiplications and attention are kept, and what lies between them is recomputed.
    Outside a scan, XLA would merge the two all-gathers.
    """

    def is_kept(primitive: Any, *operands: Any, **params: Any) -> bool:
        return primitive.name.startswith(("dot_general", "dot_product_attention"))

    return jax.checkpoint(layer, prevent_cse=False, policy=is_kept)


def map_over_devices(
    function: Callable[[Any], Any], stacks: Sequence[Any], depths: Sequence[int], gathers: bool = False
) -> list[Any]:
    """Apply `function` to each item of each stack: a pytree whose arrays share `depth` leading axes.

    On an accelerator, items of equal shapes form one batch. Under data parallelism each device takes a part
    of it, where XLA would repeat an eigendecomposition on all, or communicate at each matrix multiplication.
    One CPU takes the items in turn, which keeps each in its cache.

    If it `gathers`, each batch is whole on every device before and after. That takes more memory, and one
    collective in place of one for each item.
    """
    devices = batch_devices()
    if devices == 1 and hardware.platform() == "cpu":
        return [over_stack(function, depth)(stack) for stack, depth in zip(stacks, depths, strict=True)]
    flat = [
        jax.tree.map(lambda leaf, depth=depth: leaf.reshape(-1, *leaf.shape[depth:]), stack)
        for stack, depth in zip(stacks, depths, strict=True)
    ]
    groups = defaultdict(list)
    for number, stack in enumerate(flat):
        leaves, structure = jax.tree.flatten(stack)
        groups[structure, *(leaf.shape[1:] for leaf in leaves)].append(number)
    batched = jax.vmap(function)
    if devices > 1:
        batched = jax.shard_map(
            batched, in_specs=jax.P(BATCH_AXIS), out_specs=jax.P(BATCH_AXIS), check_vma=False
        )
    results: list[Any] = [None] * len(stacks)
    for members in groups.values():
        counts = [len(jax.tree.leaves(flat[number])[0]) for number in members]
        padding = [jax.tree.map(lambda leaf: leaf[:1], flat[members[0]])] * (-sum(counts) % devices)
        parts = [*(flat[number] for number in members), *padding]
        joined = jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *parts)
        mapped = replicate(batched(replicate(joined))) if gathers else batched(joined)
        for number, end, count in zip(members, itertools.accumulate(counts), counts, strict=True):
            shape = jax.tree.leaves(stacks[number])[0].shape[: depths[number]]
            results[number] = _unstacked(mapped, slice(end - count, end), shape)
    return results


def over_stack(function: Callable[..., Any], depth: int) -> Callable[..., Any]:
    """Vectorize `function` over `depth` leading axes of all its arguments."""
    for _ in range(depth):
        function = jax.vmap(function)
    return function


def _unstacked(tree: Any, rows: slice, shape: tuple[int, ...]) -> Any:
    return jax.tree.map(lambda leaf: leaf[rows].reshape(*shape, *leaf.shape[1:]), tree)


def _constrained(tree: Any, spec: jax.sharding.PartitionSpec) -> Any:
    return jax.lax.with_sharding_constraint(tree, spec) if batch_devices() > 1 else tree
