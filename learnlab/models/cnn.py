"""Convolutions, each followed by 2x2 pooling, then a fully connected network."""

import functools
import itertools
from typing import ClassVar, Literal

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Schema, Unused
from learnlab.interfaces.needs import IMAGES
from learnlab.models.convolution import convolution
from learnlab.models.layers import ACTIVATIONS, Hidden, normal
from learnlab.models.mlp import Mlp, MlpModule
from learnlab.settings import Count


class Cnn(Mlp):
    requires = (IMAGES,)
    unused_settings = (
        Unused(
            ("model.kernel", "model.first_kernel", "model.pool"),
            "the model has no convolution",
            lambda self, *_: not self.channels,
        ),
    )

    linear_start: ClassVar[bool] = False  # type: ignore[misc]  # no key of this model
    channels: tuple[Count, ...]
    kernel: Count
    pool: Literal["average", "max"]
    first_kernel: Count | None = None
    shrink: Count | None = None

    def module(self, schema: Schema, rngs: nnx.Rngs) -> nnx.Module:
        return _Module(self, schema, rngs)


class _Module(nnx.Module):
    def __init__(self, model: Cnn, schema: Schema, rngs: nnx.Rngs) -> None:
        height, width, colours = schema.shape
        self.shrink = model.shrink or 1
        height, width = height // self.shrink, width // self.shrink
        depth, channels = len(model.channels), [colours, *model.channels]
        if min(height, width) >> depth == 0:
            raise Refusal(
                f"model.channels has {depth} layers, too many to halve a {height}x{width} image at each."
            )
        self.activation, self.pool = model.activation, model.pool
        sizes = itertools.chain([model.first_kernel or model.kernel], itertools.repeat(model.kernel))
        self.convolutions = nnx.List(
            convolution(fan_in, fan_out, size, kernel_init=normal(model.init_scale), rngs=rngs)
            for (fan_in, fan_out), size in zip(itertools.pairwise(channels), sizes, strict=False)
        )
        features = (height >> depth) * (width >> depth) * channels[-1]
        self.head = MlpModule(model, features, schema.outputs, rngs)

    def __call__(self, x: Array, hidden: Hidden) -> Array:
        x = _shrunk(x, self.shrink) if self.shrink > 1 else x
        for layer in self.convolutions:
            x = ACTIVATIONS[self.activation](layer(x))
            # As a reshape: on the CPU, the gradient of a pooling window is much slower.
            count, height, width, channels = x.shape
            x = x[:, : height - height % 2, : width - width % 2]
            windows = x.reshape(count, height // 2, 2, width // 2, 2, channels)
            x = hidden(windows.max(axis=(2, 4)) if self.pool == "max" else _averages(windows))
        return self.head(x, hidden)


def _shrunk(images: Array, side: int) -> Array:
    """The mean of each square of pixels. Additions fuse with reading the batch, and a reduction does not."""
    count, height, width, _ = images.shape
    rows, columns = height // side, width // side
    squares = images[:, : rows * side, : columns * side].reshape(count, rows, side, columns, side, -1)
    lines = functools.reduce(jnp.add, jnp.unstack(squares, axis=2))
    return functools.reduce(jnp.add, jnp.unstack(lines, axis=3)) / side**2


@jax.custom_jvp
def _averages(windows: Array) -> Array:
    return windows.mean(axis=(2, 4))


@_averages.defjvp
def _averages_in_training(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """On a CPU, a reduction here makes a step store each activation. Additions fuse with what makes it."""
    top, bottom = primals[0][:, :, 0], primals[0][:, :, 1]
    total = top[..., 0, :] + top[..., 1, :] + bottom[..., 0, :] + bottom[..., 1, :]
    return total / 4, tangents[0].mean(axis=(2, 4))
