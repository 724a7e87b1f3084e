"""Input normalization: fitted on the training split, applied inside the model."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array

from learnlab.data.sparse import SEGMENT, Shifted, SparseMatrix, is_sparse
from learnlab.errors import Refusal
from learnlab.settings import Component

Normalization = Literal["standard", "unit_norm", "none"]


class Normalizer(Component):
    kind: Normalization
    mean: Any  # the training inputs' moments by channel or column, whatever the kind
    scale: Any

    def __call__(self, x: Array) -> Array:
        return self._of_sparse(x) if is_sparse(x) else self._apply(jnp, x)

    def on_host(self, x: np.ndarray) -> np.ndarray:
        return self._apply(np, x)

    def sparse_on_host(self, x: SparseMatrix) -> tuple[Any, np.ndarray]:
        """A SciPy matrix in float64, and the row to subtract from each of its rows."""
        values, shift = x.values.astype(np.float64, copy=False), np.zeros(x.width)
        if self.kind == "standard":
            values, shift = values / self.scale[x.columns], self.mean / self.scale
        if self.kind == "unit_norm":
            squares = np.bincount(x.owners, np.einsum("ij,ij->i", values, values))
            values = values / np.sqrt(np.where(squares > 0, squares, 1))[x.owners, None]
        return x.with_values(values).scipy(), shift

    def squared_lengths(self, x: SparseMatrix) -> np.ndarray:
        """On the host: of each normalized row."""
        matrix, shift = self.sparse_on_host(x)
        segments = matrix.data.reshape(-1, SEGMENT)
        squares = np.bincount(x.owners[:-1], np.einsum("ij,ij->i", segments, segments), len(x))
        return squares - 2 * (matrix @ shift) + shift @ shift if shift.any() else squares

    def _of_sparse(self, x: Any) -> Any:
        if self.kind == "standard":
            factors = jnp.asarray(1 / self.scale, x.dtype)
            return Shifted(x.with_values(x.values * factors[x.columns]), self.mean.astype(x.dtype) * factors)
        if self.kind == "unit_norm":
            squares = x.row_sums(jnp.square)
            return x.with_values(x.values * (1 / jnp.sqrt(jnp.where(squares > 0, squares, 1))))
        return x

    def _apply(self, numpy: ModuleType, x: Any) -> Any:
        if self.kind == "standard":
            return (x - self.mean.astype(x.dtype)) * (1 / self.scale).astype(x.dtype)
        if self.kind == "unit_norm":
            squares = numpy.sum(x**2, axis=tuple(range(1, x.ndim)), keepdims=True)
            return x * (1 / numpy.sqrt(numpy.where(squares > 0, squares, 1)))
        return x


def raw_inputs(stored: Any, dtype: Any) -> Any:
    """Stored inputs in the units that a model is trained in. Training and every analysis read them so.

    Bytes stay uint8 on the device, a quarter of the size, until they are used. Token ids are stored as int32,
    and nothing else is: see `storable`. Sparse rows on the host are made dense.
    """
    if isinstance(stored, SparseMatrix):
        return np.asarray(stored, dtype)
    if stored.dtype == np.int32:
        return stored
    return stored.astype(dtype) / 255 if stored.dtype == np.uint8 else stored.astype(dtype)


def storable(x: np.ndarray, vocabulary: int | None) -> np.ndarray:
    """A dataset's inputs, in the dtype by which `raw_inputs` knows their kind."""
    if vocabulary:
        return token_ids(x, vocabulary)
    return x if x.dtype == np.uint8 else x.astype(np.promote_types(x.dtype, np.float32), copy=False)


def token_ids(x: np.ndarray, vocabulary: int) -> np.ndarray:
    if len(wrong := np.argwhere((x < 0) | (x >= vocabulary) | (x % 1 != 0))):
        raise Refusal(
            f"An input is {x[tuple(wrong[0])]}, and token ids are whole numbers from 0 to {vocabulary - 1}."
        )
    return x.astype(np.int32, copy=False)


def fit_normalizer(kind: Normalization, x: np.ndarray | SparseMatrix) -> Normalizer:
    """Take moments over all axes but the last: by channel for images, and by column for tables."""
    if isinstance(x, SparseMatrix):
        return _fit_to_sparse(kind, x)
    width = x.shape[-1]
    # In blocks, to keep the float64 copies small; about one example's values, so that a constant
    # column has a variance of exactly 0 and a large offset costs no precision.
    origin = raw_inputs(x.reshape(-1, width)[0], np.float64)
    total, squares = np.zeros(width), np.zeros(width)
    for block in np.array_split(x, max(1, x.size >> 16)):
        values = raw_inputs(block, np.float64).reshape(-1, width) - origin
        total += values.sum(axis=0)
        squares += (values**2).sum(axis=0)
    count = x.size // width
    deviation = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
    return Normalizer(kind=kind, mean=origin + total / count, scale=np.where(deviation > 0, deviation, 1))


def _fit_to_sparse(kind: Normalization, x: SparseMatrix) -> Normalizer:
    def column_sums(of: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        parts = zip(
            *(np.array_split(a.ravel(), 1 + (a.size >> 22)) for a in (x.columns, x.values)), strict=True
        )
        return sum((np.bincount(c, of(c, v), x.width) for c, v in parts), np.zeros(x.width))

    mean, deviation = column_sums(lambda columns, values: values) / len(x), np.zeros(x.width)
    if kind == "standard":
        zeros = len(x) - column_sums(lambda columns, values: values != 0)
        squares = column_sums(lambda columns, values: (values != 0) * (values - mean[columns]) ** 2)
        deviation = np.sqrt((squares + zeros * mean**2) / len(x))
    # Rounding leaves a constant column a little deviation.
    return Normalizer(kind=kind, mean=mean, scale=np.where(deviation > 1e-11 * np.abs(mean), deviation, 1))
