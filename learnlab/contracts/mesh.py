"""Sharding constraints for traced code. Each does nothing unless the step is data parallel."""

from typing import Any

import jax

BATCH_AXIS = "examples"  # the mesh has it while a step is traced for train.shard=batch or fsdp


def batch_devices() -> int:
    """The number of devices that share each batch."""
    return jax.sharding.get_abstract_mesh().shape.get(BATCH_AXIS, 1)


def shard_examples(tree: Any, axis: int = 0) -> Any:
    """Divide each array among the devices, along its axis of examples."""
    return _constrained(tree, jax.P(*[None] * axis, BATCH_AXIS))


def replicate(tree: Any) -> Any:
    """Give every device the whole of each array. Under FSDP this is the all-gather of the parameters."""
    return _constrained(tree, jax.P())


def _constrained(tree: Any, spec: jax.sharding.PartitionSpec) -> Any:
    return jax.lax.with_sharding_constraint(tree, spec) if batch_devices() > 1 else tree
