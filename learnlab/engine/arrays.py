"""Pytrees on the device as named NumPy arrays on the host, and back."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from learnlab.engine.sharding import place
from learnlab.errors import Refusal

Named = dict[str, np.ndarray]


def named(tree: Any, to_host: bool = True) -> Named:
    """Put each of a pytree's arrays under its path."""
    arrays: dict[str, Any] = {
        _name(path): jax.random.key_data(leaf) if _is_key(leaf) else leaf
        for path, leaf in jax.tree.leaves_with_path(tree)
        if leaf.size  # Orbax cannot store an empty array
    }
    return {name: on_host(array) for name, array in arrays.items()} if to_host else arrays


def on_host(array: jax.Array) -> np.ndarray:
    """A copy of the whole array. Where other hosts hold parts of it, they must all ask together."""
    if array.is_fully_addressable or array.is_fully_replicated:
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
