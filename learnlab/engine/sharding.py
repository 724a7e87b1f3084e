"""How a group's arrays lie on the devices: all on one, divided by trial, or with each batch divided."""

import contextlib
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from learnlab.engine import hosts
from learnlab.interfaces import BATCH_AXIS

Shard = Literal["none", "trials", "batch"]


class Placement(NamedTuple):
    """Each sharding is None, the default device, where nothing is divided."""

    shard: Shard = "none"

    @property
    def devices(self) -> int:
        return 1 if self.shard == "none" else len(hosts.devices())

    @property
    def shared(self) -> NamedSharding | None:
        """Whole on every device."""
        return self._sharding()

    @property
    def by_trial(self) -> NamedSharding | None:
        """For arrays with a leading trial axis."""
        return self._sharding("trials") if self.shard == "trials" else self.shared

    @property
    def by_example(self) -> NamedSharding | None:
        """For examples on their way to the devices, of shape (trials, steps, batch size, ...)."""
        return self._sharding(None, None, BATCH_AXIS) if self.shard == "batch" else self.by_trial

    def width_on_a_device(self, width: int) -> int:
        return width // self.devices if self.shard == "trials" else width

    def on_each_device(self, function: Callable[..., Any], by_trial: list[bool]) -> Callable[..., Any]:
        """Give each device its own trials of the arguments marked in `by_trial`. They never communicate."""
        if self.shard != "trials":
            return function
        trials = PartitionSpec("trials")
        specs = tuple(trials if divided else PartitionSpec() for divided in by_trial)
        return jax.shard_map(function, mesh=self._mesh, in_specs=specs, out_specs=trials, check_vma=False)

    def tracing(self) -> contextlib.AbstractContextManager[Any]:
        """Lets a problem see the axis over which to divide its batches."""
        return jax.set_mesh(self._mesh) if self.shard == "batch" else contextlib.nullcontext()

    @property
    def _mesh(self) -> Mesh:
        return Mesh(hosts.devices(), (BATCH_AXIS if self.shard == "batch" else "trials",), (AxisType.Auto,))

    def _sharding(self, *axes: str | None) -> NamedSharding | None:
        return None if self.shard == "none" else NamedSharding(self._mesh, PartitionSpec(*axes))


ONE_DEVICE = Placement()


def place(tree: Any, sharding: NamedSharding | None) -> Any:
    """Send host arrays to the devices. Each host sends only the parts that its own devices hold."""
    if sharding is None:
        return jax.device_put(tree)
    return jax.tree.map(
        lambda array: jax.make_array_from_callback(array.shape, sharding, array.__getitem__), tree
    )


def held_here(shape: tuple[int, ...], sharding: NamedSharding | None) -> np.ndarray:
    """Which entries of an array this host's devices hold."""
    held = np.full(shape, sharding is None)
    for part in sharding.addressable_devices_indices_map(shape).values() if sharding else ():
        held[part] = True
    return held
