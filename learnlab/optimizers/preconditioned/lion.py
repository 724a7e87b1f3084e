"""Lion (Chen et al.).

    w <- w - lr (sign(interpolation m + (1 - interpolation) g) + weight_decay w)
    m <- beta m + (1 - beta) g

Every coordinate moves by lr, so use a smaller learning rate than Adam. One gradient per step; one buffer.
"""

import optax

from learnlab.interfaces import Scalar
from learnlab.optimizers.adapter import Adapter
from learnlab.optimizers.weight_decay import UNUSED_SPARING, decay_mask
from learnlab.settings import Fraction, NonNegative, Positive


class Lion(Adapter):
    unused_settings = (UNUSED_SPARING,)

    lr: Positive
    interpolation: Fraction
    beta: Fraction
    weight_decay: NonNegative
    spare_vectors: bool = False

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        mask = decay_mask(self.spare_vectors, self.roles)
        return optax.lion(lr, self.interpolation, self.beta, weight_decay=self.weight_decay, mask=mask)
