"""A residual network with batch norm (He, Zhang, Ren and Sun, 2016)."""

import math
from typing import Annotated

import jax
import pydantic
from flax import nnx
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Model, Schema
from learnlab.interfaces.needs import IMAGES, ONE_TARGET, REAL_INPUTS
from learnlab.models.convolution import convolution
from learnlab.models.layers import Hidden, normal, output_layer
from learnlab.settings import Count

MAX_BLOCKS = 1000


class ResNet(Model):
    """One stage for each entry of `channels`, of `blocks` blocks; each later stage halves the image."""

    requires = (IMAGES, REAL_INPUTS, ONE_TARGET)

    channels: Annotated[tuple[Count, ...], pydantic.Field(min_length=1)]
    blocks: Count | tuple[Count, ...]
    bottleneck: bool = False
    downsample: bool = False

    def module(self, schema: Schema, rngs: nnx.Rngs) -> nnx.Module:
        return _Module(self, schema, rngs)


class _NormedConv(nnx.Module):
    def __init__(self, fan_in: int, fan_out: int, size: int, stride: int, rngs: nnx.Rngs) -> None:
        self.conv = convolution(
            fan_in, fan_out, size, stride, use_bias=False, kernel_init=normal(math.sqrt(2)), rngs=rngs
        )
        self.norm = nnx.BatchNorm(fan_out, rngs=rngs)

    def __call__(self, x: Array) -> Array:
        return self.norm(self.conv(x)).astype(x.dtype)


class _Block(nnx.Module):
    def __init__(self, fan_in: int, width: int, stride: int, bottleneck: bool, rngs: nnx.Rngs) -> None:
        self.fan_out = 4 * width if bottleneck else width
        self.narrow = _NormedConv(fan_in, width, 1, 1, rngs) if bottleneck else None
        self.first = _NormedConv(width if bottleneck else fan_in, width, 3, stride, rngs)
        self.second = _NormedConv(width, self.fan_out, 1 if bottleneck else 3, 1, rngs)
        is_identity = (fan_in, stride) == (self.fan_out, 1)
        self.shortcut = None if is_identity else _NormedConv(fan_in, self.fan_out, 1, stride, rngs)

    def __call__(self, x: Array, hidden: Hidden) -> Array:
        residual = x if self.narrow is None else jax.nn.relu(self.narrow(x))
        residual = self.second(hidden(jax.nn.relu(self.first(residual))))
        return jax.nn.relu(residual + (x if self.shortcut is None else self.shortcut(x)))


class _Module(nnx.Module):
    def __init__(self, model: ResNet, schema: Schema, rngs: nnx.Rngs) -> None:
        depths = (model.blocks,) * len(model.channels) if isinstance(model.blocks, int) else model.blocks
        if len(depths) != len(model.channels):
            raise Refusal(
                f"model.blocks must be one number, or one for each of the {len(model.channels)} stages."
            )
        if sum(depths) > MAX_BLOCKS:
            raise Refusal(f"model.blocks gives {sum(depths):,} blocks, and the limit is {MAX_BLOCKS:,}.")
        width, self.downsample = model.channels[0], model.downsample
        size, stride = (7, 2) if model.downsample else (3, 1)
        self.stem = _NormedConv(schema.shape[2], width, size, stride, rngs)
        self.blocks = nnx.List[_Block]()
        for stage, (channels, depth) in enumerate(zip(model.channels, depths, strict=True)):
            for block in range(depth):
                stride = 2 if stage and not block else 1
                self.blocks.append(_Block(width, channels, stride, model.bottleneck, rngs))
                width = self.blocks[-1].fan_out
        self.output = output_layer(width, schema.outputs, normal(1.0), rngs)

    def __call__(self, x: Array, hidden: Hidden) -> Array:
        x = jax.nn.relu(self.stem(x))
        if self.downsample:
            x = nnx.max_pool(x, (3, 3), (2, 2), "SAME")
        for block in self.blocks:
            x = block(x, hidden)
        return self.output(x.mean(axis=(1, 2)))
