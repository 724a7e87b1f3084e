"""Muon (Jordan et al.): momentum orthogonalized by Newton-Schulz steps.

It moves every weight matrix, and every convolution kernel as a (fan-in, fan-out) matrix. Vectors such as
biases move by Adam, at `adam_lr`, which follows the schedule in proportion.
"""

import jax
import optax
from jax import Array

from learnlab.interfaces import Scalar
from learnlab.optimizers.adapter import Adapter
from learnlab.settings import Count, Fraction, NonNegative, Positive


class Muon(Adapter):
    lr: Positive
    beta: Fraction
    weight_decay: NonNegative
    ns_steps: Count
    adam_lr: Positive

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        return optax.contrib.muon(
            lr,
            beta=self.beta,
            weight_decay=self.weight_decay,
            ns_steps=self.ns_steps,
            adam_learning_rate=self.adam_lr * lr / self.lr,
            muon_weight_dimension_numbers=lambda params: jax.tree.map(_as_matrix, params),
        )


def _as_matrix(weight: Array) -> optax.contrib.MuonDimensionNumbers | None:
    last = weight.ndim - 1
    return optax.contrib.MuonDimensionNumbers(tuple(range(last)), last) if last > 0 else None
