"""Input normalization: fitted on the training split, applied inside the model."""

from typing import Any, Literal

import jax.numpy as jnp
import numpy as np
from jax import Array

from learnlab.settings import Component

Normalization = Literal["standard", "unit_norm", "none"]


class Normalizer(Component):
    kind: Normalization
    mean: Any  # the training inputs' moments by channel or column, whatever the kind
    scale: Any

    def __call__(self, x: Array) -> Array:
        if self.kind == "standard":
            return (x - self.mean.astype(x.dtype)) * (1 / self.scale).astype(x.dtype)
        if self.kind == "unit_norm":
            squares = jnp.sum(x**2, axis=tuple(range(1, x.ndim)), keepdims=True)
            return x * (1 / jnp.sqrt(jnp.where(squares > 0, squares, 1)))
        return x


def raw_inputs(stored: Any, dtype: Any) -> Any:
    """Inputs in their own units. Images stay uint8 on the device, a quarter of the size, until used."""
    return stored.astype(dtype) / 255 if stored.dtype == np.uint8 else stored.astype(dtype)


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
