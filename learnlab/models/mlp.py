"""A fully connected network on the flattened input, with an affine output layer."""

import itertools
import math
from typing import ClassVar

from flax import nnx
from jax import Array

from learnlab.contracts.needs import ONE_TARGET, REAL_INPUTS
from learnlab.errors import Refusal
from learnlab.interfaces import Model, Need, Schema, Unused
from learnlab.models.layers import ACTIVATIONS, Activation, Hidden, normal
from learnlab.settings import Count, Positive

MAX_LAYERS = 1000  # each is traced and compiled by itself


class Mlp(Model):
    requires: ClassVar[tuple[Need, ...]] = (REAL_INPUTS, ONE_TARGET)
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

    def module(self, schema: Schema, rngs: nnx.Rngs) -> nnx.Module:
        return MlpModule(self, math.prod(schema.shape), schema.outputs, rngs)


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

    def __call__(self, x: Array, hidden: Hidden) -> Array:
        x = x.reshape(len(x), -1)
        *inner, output = self.layers
        for layer in inner:
            x = hidden(ACTIVATIONS[self.activation](layer(x)))
        return output(x)
