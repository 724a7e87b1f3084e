"""A convolutional network for small images that trains in a few epochs, after Jordan's airbench (2024).

A fixed 2x2 convolution whitens the patches of the training images. Each stage is two 3x3 convolutions, with
max pooling after the first, and batch norm without a gain after both. They start by passing their inputs on.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Annotated, Any

import jax
import numpy as np
import pydantic
from flax import nnx
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Model, Params, Schema
from learnlab.interfaces.needs import IMAGES, ONE_TARGET, REAL_INPUTS
from learnlab.models.convolution import convolution
from learnlab.models.layers import Hidden, normal, output_layer
from learnlab.settings import Count

PATCH = 2
RIDGE = 5e-4  # added to the patches' variances


class Airbench(Model):
    requires = (IMAGES, REAL_INPUTS, ONE_TARGET)

    channels: Annotated[tuple[Count, ...], pydantic.Field(min_length=1)]
    average_flips: bool

    def module(self, schema: Schema, rngs: nnx.Rngs) -> nnx.Module:
        if min(schema.shape[:2]) <= 2 ** len(self.channels):
            raise Refusal(
                f"Each of the {len(self.channels)} stages in model.channels halves the image, which is only "
                f"{schema.shape[0]}x{schema.shape[1]}. List fewer."
            )
        return _Module(self, schema, rngs)

    def start(self, schema: Schema, examples: Callable[[], tuple[np.ndarray, np.ndarray]]) -> Params:
        """Each eigenvector of the patches' second moments, at unit variance, and with either sign."""
        windows = np.lib.stride_tricks.sliding_window_view(examples()[0], (PATCH, PATCH), axis=(1, 2))
        patches = np.moveaxis(windows, 3, -1).reshape(-1, PATCH**2 * schema.shape[2])
        variances, vectors = np.linalg.eigh(patches.T @ patches / len(patches))
        kernel = np.hstack([vectors, -vectors]) / np.sqrt(np.tile(variances, 2) + RIDGE)
        kernel = kernel.reshape(PATCH, PATCH, schema.shape[2], -1).astype("float32")
        return {"whitening": {"kernel": kernel, "bias": np.zeros(kernel.shape[-1], "float32")}}


def _with_fixed_kernel(x: Array, kernel: Array, *others: Any, **options: Any) -> Array:
    return jax.lax.conv_general_dilated(x, jax.lax.stop_gradient(kernel), *others, **options)


def _passing_on(key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    """The first filters are the identity, and any further ones random."""
    shared = min(shape[2:])
    kernel = normal(3**-0.5)(key, shape, dtype).at[..., :shared].set(0)
    return kernel.at[1, 1, np.arange(shared), np.arange(shared)].set(1)


def _pooled(x: Array) -> Array:
    count, rows, columns, channels = x.shape
    even = x[:, : rows // 2 * 2, : columns // 2 * 2]
    return even.reshape(count, rows // 2, 2, columns // 2, 2, channels).max(axis=(2, 4))


class _Layer(nnx.Module):
    def __init__(self, fan_in: int, fan_out: int, pools: bool, rngs: nnx.Rngs) -> None:
        self.conv = convolution(fan_in, fan_out, 3, use_bias=False, kernel_init=_passing_on, rngs=rngs)
        self.norm = nnx.BatchNorm(fan_out, use_scale=False, rngs=rngs)
        self.pools = pools

    def __call__(self, x: Array) -> Array:
        x = self.conv(x)
        return jax.nn.gelu(self.norm(_pooled(x) if self.pools else x).astype(x.dtype))


class _Module(nnx.Module):
    def __init__(self, model: Airbench, schema: Schema, rngs: nnx.Rngs) -> None:
        colours, self.average_flips = schema.shape[2], model.average_flips
        widths = [2 * PATCH**2 * colours, *model.channels]
        self.whitening = nnx.Conv(
            colours,
            widths[0],
            (PATCH, PATCH),
            padding="VALID",
            conv_general_dilated=_with_fixed_kernel,
            rngs=rngs,
        )
        self.layers = nnx.List[_Layer]()
        for fan_in, width in pairwise(widths):
            self.layers.extend([_Layer(fan_in, width, True, rngs), _Layer(width, width, False, rngs)])
        self.output = output_layer(widths[-1], schema.outputs, normal(1.0), rngs, bias=False)

    def __call__(self, x: Array, hidden: Hidden, train: bool = False) -> Array:
        if self.average_flips and not train:
            return (self._logits(x, hidden) + self._logits(x[:, :, ::-1], hidden)) / 2
        return self._logits(x, hidden)

    def _logits(self, x: Array, hidden: Hidden) -> Array:
        x = jax.nn.gelu(self.whitening(x))
        for layer in self.layers:
            x = hidden(layer(x))
        # Scaled down, so that the head bears the biases' learning rate.
        return self.output(x.max(axis=(1, 2)) / math.sqrt(x.shape[-1]))
