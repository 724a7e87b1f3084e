"""A residual network of basic blocks with batch norm (He, Zhang, Ren and Sun, 2016), for small images."""

import math
from typing import Annotated

import jax
import pydantic
from flax import nnx
from jax import Array

from learnlab.interfaces import Model, Schema
from learnlab.models.layers import Hidden, image_shape, normal
from learnlab.settings import Count


class ResNet(Model):
    """One stage for each entry of `channels`, of `blocks` blocks; each later stage halves the image."""

    channels: Annotated[tuple[Count, ...], pydantic.Field(min_length=1)]
    blocks: Count

    def module(self, schema: Schema, rngs: nnx.Rngs) -> nnx.Module:
        return _Module(self, schema, rngs)


class _NormedConv(nnx.Module):
    def __init__(self, fan_in: int, fan_out: int, size: int, stride: int, rngs: nnx.Rngs) -> None:
        self.conv = nnx.Conv(
            fan_in, fan_out, (size, size), stride, use_bias=False, kernel_init=normal(math.sqrt(2)), rngs=rngs
        )
        self.norm = nnx.BatchNorm(fan_out, rngs=rngs)

    def __call__(self, x: Array) -> Array:
        return self.norm(self.conv(x)).astype(x.dtype)


class _Block(nnx.Module):
    def __init__(self, fan_in: int, fan_out: int, stride: int, rngs: nnx.Rngs) -> None:
        self.first = _NormedConv(fan_in, fan_out, 3, stride, rngs)
        self.second = _NormedConv(fan_out, fan_out, 3, 1, rngs)
        self.shortcut = (
            _NormedConv(fan_in, fan_out, 1, stride, rngs) if (fan_in, stride) != (fan_out, 1) else None
        )

    def __call__(self, x: Array, hidden: Hidden) -> Array:
        residual = self.second(hidden(jax.nn.relu(self.first(x))))
        return jax.nn.relu(residual + (x if self.shortcut is None else self.shortcut(x)))


class _Module(nnx.Module):
    def __init__(self, model: ResNet, schema: Schema, rngs: nnx.Rngs) -> None:
        width = model.channels[0]
        self.stem = _NormedConv(image_shape(schema, "resnet")[2], width, 3, 1, rngs)
        self.blocks = nnx.List[_Block]()
        for stage, channels in enumerate(model.channels):
            for block in range(model.blocks):
                self.blocks.append(_Block(width, channels, 2 if stage and not block else 1, rngs))
                width = channels
        self.output = nnx.Linear(width, schema.outputs, kernel_init=normal(1.0), rngs=rngs)

    def __call__(self, x: Array, hidden: Hidden) -> Array:
        x = jax.nn.relu(self.stem(x))
        for block in self.blocks:
            x = block(x, hidden)
        return self.output(x.mean(axis=(1, 2)))
