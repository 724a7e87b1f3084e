"""A fully connected network on the flattened input, with an affine output layer."""

import itertools
import math

from flax import nnx
from jax import Array

from learnlab.interfaces import Model, Schema
from learnlab.models.layers import ACTIVATIONS, Activation, Hidden, normal
from learnlab.settings import Count, Positive


class Mlp(Model):
    hidden: tuple[Count, ...]
    activation: Activation
    init_scale: Positive

    def module(self, schema: Schema, rngs: nnx.Rngs) -> nnx.Module:
        return MlpModule(self, math.prod(schema.shape), schema.outputs, rngs)


class MlpModule(nnx.Module):
    def __init__(self, model: Mlp, inputs: int, outputs: int, rngs: nnx.Rngs) -> None:
        self.activation = model.activation
        self.layers = nnx.List(
            nnx.Linear(fan_in, fan_out, kernel_init=normal(model.init_scale), rngs=rngs)
            for fan_in, fan_out in itertools.pairwise([inputs, *model.hidden, outputs])
        )

    def __call__(self, x: Array, hidden: Hidden) -> Array:
        x = x.reshape(len(x), -1)
        *inner, output = self.layers
        for layer in inner:
            x = hidden(ACTIVATIONS[self.activation](layer(x)))
        return output(x)
