"""Gradient descent, stochastic or not, and its fixed-momentum forms."""

import optax

from learnlab.interfaces import Scalar
from learnlab.optimizers.adapter import Adapter
from learnlab.settings import Fraction


class Sgd(Adapter):
    """x <- x - lr g."""

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        return optax.sgd(lr)


class Momentum(Adapter):
    """m <- beta m + g from m = 0; then x <- x - lr m, or with `nesterov`, x <- x - lr (g + beta m)."""

    beta: Fraction
    nesterov: bool

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        return optax.sgd(lr, momentum=self.beta, nesterov=self.nesterov)
