"""Adam (Kingma and Ba), and AdamW (Loshchilov and Hutter), whose decay is not part of the objective."""

import optax

from learnlab.interfaces import Scalar
from learnlab.optimizers.adapter import Adapter
from learnlab.settings import Fraction, NonNegative, Positive


class Adam(Adapter):
    lr: Positive
    b1: Fraction
    b2: Fraction
    eps: Positive

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        return optax.adam(lr, self.b1, self.b2, self.eps)


class AdamW(Adam):
    weight_decay: NonNegative

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        return optax.adamw(lr, self.b1, self.b2, self.eps, weight_decay=self.weight_decay)
