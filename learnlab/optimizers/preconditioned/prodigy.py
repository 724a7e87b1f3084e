"""Prodigy (Mishchenko and Defazio): AdamW whose rate is `lr` times a growing estimate d of |w_0 - w*|.

`lr` is meant to stay at 1, under a schedule. `step_size` logs lr d. One gradient a step; four buffers.
"""

import optax

from learnlab.interfaces import Scalar
from learnlab.optimizers.preconditioned.adam import AdamW
from learnlab.optimizers.weight_decay import decay_mask
from learnlab.settings import Positive


class Prodigy(AdamW):
    d0: Positive

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        return optax.contrib.prodigy(
            lr,
            betas=(self.b1, self.b2),
            eps=self.eps,
            estim_lr0=self.d0,
            weight_decay=self.weight_decay,
            weight_decay_mask=decay_mask(self.spare_vectors, self.roles),
        )

    def logged_step_size(self, lr: Scalar, before: optax.OptState, after: optax.OptState) -> Scalar:
        return lr * optax.tree.get(before, "estim_lr")
