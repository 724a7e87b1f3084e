"""Label smoothing (Szegedy et al.): cross-entropy against (1 - amount) onehot(y) + amount / classes."""

import optax
from jax import Array

from learnlab.interfaces import Regularizer
from learnlab.interfaces.needs import CLASSES
from learnlab.interfaces.types import class_logits, one_hot
from learnlab.settings import Fraction


class LabelSmoothing(Regularizer):
    requires = (CLASSES,)

    amount: Fraction

    def loss(self, logits: Array, y: Array) -> Array:
        labels = optax.smooth_labels(one_hot(y, logits.shape[1], logits.dtype), self.amount)
        return optax.softmax_cross_entropy(class_logits(logits), labels)
