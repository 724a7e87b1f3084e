"""f(x) = W x + b on the flattened input, starting from zero."""

import math

from flax import nnx
from jax import Array

from learnlab.interfaces import Model, Schema
from learnlab.interfaces.needs import ONE_TARGET, REAL_INPUTS
from learnlab.models.layers import Hidden, first_layer, output_layer


class Linear(Model):
    requires = (REAL_INPUTS, ONE_TARGET)
    takes_sparse = True

    bias: bool

    def module(self, schema: Schema, rngs: nnx.Rngs) -> nnx.Module:
        return _Module(self, schema, rngs)


class _Module(nnx.Module):
    def __init__(self, model: Linear, schema: Schema, rngs: nnx.Rngs) -> None:
        inputs = math.prod(schema.shape)
        self.output = output_layer(inputs, schema.outputs, nnx.initializers.zeros, rngs, model.bias)

    def __call__(self, x: Array, hidden: Hidden) -> Array:
        return first_layer(self.output, x)
