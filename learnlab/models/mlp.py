"""A fully connected network on the flattened input, with an affine output layer.

With `linear_start` a linear function of the input is added to the output. That starts at a ridge or logistic
regression, and the output layer at zero, so training begins as a linear model and adds what that misses.
"""

import itertools
import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from flax import nnx
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Model, Need, Params, Schema, Unused
from learnlab.interfaces.needs import ONE_TARGET, REAL_INPUTS
from learnlab.models.layers import ACTIVATIONS, Activation, Hidden, first_layer, normal, unrounded
from learnlab.models.linear_fit import linear_fit
from learnlab.settings import Auto, Count, Positive

MAX_LAYERS = 1000  # each is traced and compiled by itself


class Mlp(Model):
    requires: ClassVar[tuple[Need, ...]] = (REAL_INPUTS, ONE_TARGET)
    takes_sparse = True
    unused_settings = (
        Unused(
            ("model.activation",),
            "the model has no hidden layer",
            # A subclass may add layers.
            lambda self, problem, budget: not self.hidden and not problem.network.has_hidden_layer,
        ),
    )

    hidden: tuple[Count, ...]
    activation: Activation
    init_scale: Positive
    linear_start: bool | Auto = False

    def module(self, schema: Schema, rngs: nnx.Rngs) -> nnx.Module:
        kind = _WithLinear if self.linear_start is True else MlpModule
        return kind(self, math.prod(schema.shape), schema.outputs, rngs)

    def start(self, schema: Schema, examples: Callable[[], tuple[np.ndarray, np.ndarray]]) -> Params:
        return {"linear": linear_fit(*examples(), schema)} if self.linear_start is True else {}


class MlpModule(nnx.Module):
    def __init__(self, model: Mlp, inputs: int, outputs: int, rngs: nnx.Rngs) -> None:
        if len(model.hidden) > MAX_LAYERS:
            raise Refusal(
                f"model.hidden lists {len(model.hidden):,} layers, and the limit is {MAX_LAYERS:,}."
            )
        self.activation = model.activation
        self.layers = nnx.List(
            nnx.Linear(fan_in, fan_out, kernel_init=normal(model.init_scale), rngs=rngs)
            for fan_in, fan_out in itertools.pairwise([inputs, *model.hidden, outputs])
        )
        self.layers[-1].dot_general = unrounded

    def __call__(self, x: Array, hidden: Hidden) -> Array:
        first, *later = self.layers
        x = first_layer(first, x)
        for layer in later:
            x = layer(hidden(ACTIVATIONS[self.activation](x)).astype(layer.kernel.dtype))
        return x


class _WithLinear(MlpModule):
    def __init__(self, model: Mlp, inputs: int, outputs: int, rngs: nnx.Rngs) -> None:
        super().__init__(model, inputs, outputs, rngs)
        self.layers[-1].kernel[...] *= 0
        self.linear = nnx.Linear(
            inputs, outputs, kernel_init=nnx.initializers.zeros, dot_general=unrounded, rngs=rngs
        )

    def __call__(self, x: Array, hidden: Hidden) -> Array:
        return super().__call__(x, hidden) + first_layer(self.linear, x)
