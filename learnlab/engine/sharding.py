"""The mesh and each array's sharding, and the transfer of named arrays between the host and the devices."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from learnlab._system import hardware
from learnlab.engine import multihost
from learnlab.errors import Refusal
from learnlab.interfaces.mesh import BATCH_AXIS, FSDP_AXIS

Shard = Literal["none", "trials", "batch", "fsdp"]

Named = dict[str, np.ndarray]


class Placement(NamedTuple):
    """Each sharding is None, the default device, where nothing is divided."""

    shard: Shard = "none"

    @property
    def devices(self) -> int:
        return 1 if self.shard == "none" else len(multihost.devices())

    @property
    def is_data_parallel(self) -> bool:
        return self.shard in ("batch", "fsdp")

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
        return self._sharding(None, None, BATCH_AXIS) if self.is_data_parallel else self.by_trial

    def of_state(self, array: Any) -> NamedSharding | None:
        """For an array of the state, with its trial axis. FSDP divides the longest axis that it can."""
        axes = [axis for axis, size in enumerate(array.shape) if axis and size and size % self.devices == 0]
        if self.shard != "fsdp" or not axes or jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
            return self.by_trial
        return self._sharding(*[None] * max(axes, key=array.shape.__getitem__), BATCH_AXIS)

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
        return jax.set_mesh(self._mesh) if self.is_data_parallel else contextlib.nullcontext()

    @property
    def _mesh(self) -> Mesh:
        axes = {"batch": (BATCH_AXIS,), "fsdp": (FSDP_AXIS, BATCH_AXIS)}.get(self.shard, ("trials",))
        devices = np.array(multihost.devices()[: self.devices], ndmin=len(axes))
        return Mesh(devices, axes, (AxisType.Auto,) * len(axes))

    def _sharding(self, *axes: str | None) -> NamedSharding | None:
        is_default = self.shard == "none" and not hardware.described()
        return None if is_default else NamedSharding(self._mesh, PartitionSpec(*axes))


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


def named(tree: Any, to_host: bool = True) -> Named:
    """Put each of a pytree's arrays under its path."""
    arrays: dict[str, Any] = {
        _name(path): jax.random.key_data(leaf) if _is_key(leaf) else leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
        if leaf.size  # Orbax cannot store an empty array
    }
    return {name: on_host(array) for name, array in arrays.items()} if to_host else arrays


def on_host(array: jax.Array | np.ndarray) -> np.ndarray:
    """A copy of the whole array. Where other hosts hold parts of it, they must all ask together."""
    if not isinstance(array, jax.Array) or array.is_fully_addressable or array.is_fully_replicated:
        return np.array(array)
    return multihost_utils.process_allgather(array, tiled=True)


def rebuilt(template: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """The inverse of `named`, with the template's shardings. Any mismatch with the template is refused."""
    unused = set(arrays)

    def fetch(path: Any, leaf: Any) -> Any:
        sharding = _sharding_on_mesh(leaf)
        if not leaf.size:
            return place(np.zeros(leaf.shape, leaf.dtype), sharding)
        name, wanted = _name(path), jax.eval_shape(jax.random.key_data, leaf) if _is_key(leaf) else leaf
        found = arrays.get(name)
        if found is None or (found.shape, found.dtype) != (wanted.shape, wanted.dtype):
            held = "nothing" if found is None else f"{found.dtype}{list(found.shape)}"
            raise Refusal(
                f"The checkpoint does not fit the config: {name} should be "
                f"{wanted.dtype}{list(wanted.shape)}, and it holds {held}."
            )
        unused.remove(name)
        if isinstance(found, jax.Array):
            array = jax.device_put(found, sharding)
        else:
            array = place(found.copy(), sharding)  # a copy: donation must not write into the host's memory
        return jax.random.wrap_key_data(array, impl="threefry2x32") if _is_key(leaf) else array

    tree = jax.tree.map_with_path(fetch, template)
    if unused:
        raise Refusal(f"The checkpoint does not fit the config: it also holds {min(unused)}.")
    return tree


def _sharding_on_mesh(leaf: Any) -> Any:
    """None for the default device."""
    sharding = getattr(leaf, "sharding", None)
    return sharding if isinstance(getattr(sharding, "mesh", None), jax.sharding.Mesh) else None


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/") or "value"


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
