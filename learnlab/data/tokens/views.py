"""A sequence of token ids, seen as windows: rows of inputs, and rows of the tokens that follow them."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from learnlab.data.records import Records
from learnlab.interfaces.types import NO_CLASS


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class TokenSplit:
    """Stands where a `Split` would, and holds each token once. The first is an input only.

    A window that runs past the end is padded, with masked targets.
    """

    ids: Any  # an array, or `TokenFiles`
    context: int = jax.tree.static()
    stride: int = jax.tree.static()
    count: int = jax.tree.static()  # of windows

    @classmethod
    def covering(cls, ids: Any, context: int, stride: int) -> "TokenSplit":
        """With as many windows as it takes for each token but the first to be a target."""
        return cls(ids, context, stride, 1 + max(0, -(-(len(ids) - 1 - context) // stride)))

    def thinned(self, most: int | None) -> "TokenSplit":
        """With at most so many windows, evenly spaced."""
        if most is None or self.count <= most:
            return self
        return dataclasses.replace(self, stride=self.stride * (self.count // most), count=most)

    @property
    def x(self) -> "WindowView":
        return WindowView(self, 0, 0)

    @property
    def y(self) -> "WindowView":
        return WindowView(self, 1, NO_CLASS)

    def __iter__(self) -> Iterator["WindowView"]:
        return iter((self.x, self.y))


@dataclasses.dataclass(frozen=True, eq=False)
class WindowView(NDArrayOperatorsMixin):
    """Stands where an int32 array of shape (windows, context) would.

    Indexing by rows reads only those. Any other use as an array reads all the windows.
    """

    split: TokenSplit
    shift: int
    padding: int

    dtype = np.dtype(np.int32)
    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        return self.split.count, self.split.context

    def __len__(self) -> int:
        return self.split.count

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, tuple) or getattr(rows, "dtype", None) == np.bool_:
            return self[:][rows]
        split = self.split
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(len(self)))
        is_on_device = isinstance(split.ids, jax.Array) or isinstance(rows, jax.Array)
        xp: Any = jnp if is_on_device else np
        ids, last = jnp.asarray(split.ids) if is_on_device else split.ids, len(split.ids) - 2
        rows = xp.asarray(rows, "int32" if is_on_device else "int64").clip(0, len(self) - 1)
        places = rows[..., None] * split.stride + xp.arange(split.context, dtype=rows.dtype)
        found = xp.asarray(ids[xp.minimum(places, last) + self.shift], "int32")
        return xp.where(places <= last, found, np.int32(self.padding))

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(self[:])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        arrays = (own[:] if isinstance(own, WindowView) else own for own in inputs)
        return getattr(ufunc, method)(*arrays, **kwargs)

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        return self[:]

    def records(self, checksum: str) -> Records:
        return Records(self.shape, self.dtype, checksum, self.__getitem__)
