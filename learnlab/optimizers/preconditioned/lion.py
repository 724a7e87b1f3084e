"""Lion (Chen et al.): w <- w - lr (sign(b1 m + (1 - b1) g) + weight_decay w); then m <- b2 m + (1 - b2) g.

Every coordinate moves by lr, so it wants a smaller rate than Adam. One gradient a step; one buffer.
"""

import optax

from learnlab.interfaces import Scalar
from learnlab.optimizers.adapter import Adapter
from learnlab.optimizers.weight_decay import UNUSED_SPARING, decay_mask
from learnlab.settings import Fraction, NonNegative, Positive


class Lion(Adapter):
    unused_settings = (UNUSED_SPARING,)

    lr: Positive
    b1: Fraction
    b2: Fraction
    weight_decay: NonNegative
    spare_vectors: bool

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        mask = decay_mask(self.spare_vectors)
        return optax.lion(lr, self.b1, self.b2, weight_decay=self.weight_decay, mask=mask)
