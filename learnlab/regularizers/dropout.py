"""Dropout (Srivastava et al.): zero each activation with probability p, and divide the rest by 1 - p.

Inputs are dropped about their training mean, which is the zero of a standardized input.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.interfaces import Batch, Budget, Probe, Regularizer, Scalar
from learnlab.settings import Fraction


class Dropout(Regularizer):
    stage = 60

    rate: Fraction
    input_rate: Fraction

    def idle(self, problem: Any, budget: Budget) -> dict[str, str]:
        if not self.rate or problem.network.has_hidden_layer:
            return {}
        reason = "the model has no hidden layer, so only regularizer.dropout.input_rate drops anything"
        return dict.fromkeys(["regularizer.dropout.rate"] + ["regularizer"] * (not self.input_rate), reason)

    def perturb(self, batch: Batch, model: Probe, key: Array) -> Batch:
        centred = batch.x - model.mean.astype(batch.x.dtype)
        return batch._replace(x=batch.x + (_drop(centred, self.input_rate, key) - centred))

    def hidden(self, activations: Array, key: Array) -> Array:
        return _drop(activations, self.rate, key)


def _drop(values: Array, rate: Scalar, key: Array) -> Array:
    kept = jax.random.uniform(key, values.shape, jnp.float32) >= rate
    return jnp.where(kept, values / (1 - rate), 0).astype(values.dtype)
