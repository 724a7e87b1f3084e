"""A polynomial of the flattened input, as an affine part plus `width` units:

    depth 2:  f(x) = c + w.x + sum_j a_j (v_j.x)^2
    depth 3:  f(x) = c + w.x + sum_j a_j (u_j.x) (v_j.x) (s_j.x + b_j)

A unit of depth 3 is a cubic, or with s_j = 0 a quadratic. Two layers of squares can compute it, since
pq = ((p + q)^2 - (p - q)^2) / 4. They can also reach degree 4: for that, use model=mlp with
model.activation=square. The function starts at zero, with random directions.
"""

import math
from typing import Literal

from flax import nnx
from jax import Array

from learnlab.interfaces import Model, Schema
from learnlab.interfaces.needs import ONE_TARGET, REAL_INPUTS
from learnlab.models.layers import Hidden, normal, output_layer
from learnlab.settings import Count, PositiveOrAuto

# Larger directions make the default learning rate diverge on images; smaller ones leave the units unused.
AUTO_SCALE = {2: 0.1, 3: 0.3}


class Polynomial(Model):
    requires = (REAL_INPUTS, ONE_TARGET)

    depth: Literal[2, 3]
    width: Count
    init_scale: PositiveOrAuto

    def module(self, schema: Schema, rngs: nnx.Rngs) -> nnx.Module:
        return _Module(self, math.prod(schema.shape), schema.outputs, rngs)


class _Module(nnx.Module):
    def __init__(self, model: Polynomial, inputs: int, outputs: int, rngs: nnx.Rngs) -> None:
        zeros = nnx.initializers.zeros
        scale = AUTO_SCALE[model.depth] if isinstance(model.init_scale, str) else model.init_scale
        self.affine = output_layer(inputs, outputs, zeros, rngs)
        self.factors = nnx.List(
            nnx.Linear(inputs, model.width, use_bias=bias, kernel_init=normal(scale), rngs=rngs)
            for bias in ([False] if model.depth == 2 else [False, False, True])
        )
        self.output = output_layer(model.width, outputs, zeros, rngs, bias=False)

    def __call__(self, x: Array, hidden: Hidden) -> Array:
        x = x.reshape(len(x), -1)
        return self.affine(x) + self.output(hidden(units([factor(x) for factor in self.factors])))


def units(factors: list[Array]) -> Array:
    """The units' values, from those of their one or three linear factors."""
    return factors[0] ** 2 if len(factors) == 1 else factors[0] * factors[1] * factors[2]
