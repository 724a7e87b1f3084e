"""Dropout (Srivastava et al.): zero each activation with probability p, and divide the rest by 1 - p.

Inputs are dropped about their training mean, which is the zero of a standardized input.
"""

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.interfaces import Batch, Probe, Regularizer, Scalar, Unused
from learnlab.settings import Fraction

_NO_LAYER = "the model has no hidden layer, so only regularizer.dropout.input_rate drops anything"


class Dropout(Regularizer):
    stage = 60
    unused_settings = (
        Unused(
            ("regularizer.dropout.rate",),
            _NO_LAYER,
            lambda self, problem, budget: self.rate and not problem.network.has_hidden_layer,
        ),
        Unused(
            ("regularizer",),
            _NO_LAYER,
            lambda self, problem, budget: (
                self.rate and not self.input_rate and not problem.network.has_hidden_layer
            ),
        ),
        Unused(
            ("regularizer.dropout.input_rate",),
            "the inputs are token ids, which are never dropped",
            lambda self, problem, budget: self.input_rate and problem.schema.vocabulary,
        ),
    )

    rate: Fraction
    input_rate: Fraction

    def perturb(self, batch: Batch, model: Probe, key: Array) -> Batch:
        if model.schema.vocabulary:
            return batch
        centred = batch.x - model.mean.astype(batch.x.dtype)
        return batch._replace(x=batch.x + (_drop(centred, self.input_rate, key) - centred))

    def hidden(self, activations: Array, key: Array) -> Array:
        return _drop(activations, self.rate, key)


def _drop(values: Array, rate: Scalar, key: Array) -> Array:
    kept = jax.random.uniform(key, values.shape, jnp.float32) >= rate
    return jnp.where(kept, values / (1 - rate), 0).astype(values.dtype)
