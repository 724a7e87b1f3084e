"""Cross-entropy against labels of which the share `amount` is spread over all classes."""

import jax
import optax
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Loss, Schema
from learnlab.losses import CrossEntropy
from learnlab.settings import Fraction


class Smoothed(Loss):
    amount: Fraction

    def prepare(self, schema: Schema) -> Loss:
        if schema.task != "multiclass":
            raise Refusal("loss=smoothed needs three classes or more.")
        return self

    def reported(self) -> Loss:
        return CrossEntropy()

    def __call__(self, logits: Array, y: Array) -> Array:
        labels = jax.nn.one_hot(y, logits.shape[1], dtype=logits.dtype)
        return optax.softmax_cross_entropy(logits, optax.smooth_labels(labels, self.amount))
