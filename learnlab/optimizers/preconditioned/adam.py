"""Adam (Kingma and Ba), and AdamW (Loshchilov and Hutter), whose decay is not part of the objective."""

from typing import ClassVar

import optax

from learnlab.interfaces import Scalar, Unused
from learnlab.optimizers.adapter import Adapter
from learnlab.optimizers.weight_decay import UNUSED_SPARING, decay_mask
from learnlab.settings import Fraction, NonNegative, Positive


class Adam(Adapter):
    lr: Positive
    b1: Fraction
    b2: Fraction
    eps: Positive

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        return optax.adam(lr, self.b1, self.b2, self.eps)


class AdamW(Adam):
    unused_settings: ClassVar[tuple[Unused, ...]] = (UNUSED_SPARING,)

    weight_decay: NonNegative
    spare_vectors: bool = False

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        mask = decay_mask(self.spare_vectors, self.roles)
        return optax.adamw(lr, self.b1, self.b2, self.eps, weight_decay=self.weight_decay, mask=mask)
