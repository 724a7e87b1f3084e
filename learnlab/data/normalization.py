"""Input normalization: fitted on the training split, applied inside the model."""

from types import ModuleType
from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array

from learnlab.errors import Refusal
from learnlab.settings import Component

Normalization = Literal["standard", "unit_norm", "none"]


class Normalizer(Component):
    kind: Normalization
    mean: Any  # the training inputs' moments by channel or column, whatever the kind
    scale: Any

    def __call__(self, x: Array) -> Array:
        return self._apply(jnp, x)

    def on_host(self, x: np.ndarray) -> np.ndarray:
        return self._apply(np, x)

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
    and nothing else is: see `storable`.
    """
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


def fit_normalizer(kind: Normalization, x: np.ndarray) -> Normalizer:
    """Take moments over all axes but the last: by channel for images, and by column for tables."""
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
