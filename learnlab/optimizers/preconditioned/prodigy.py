"""Prodigy (Mishchenko and Defazio): AdamW with learning rate `lr` times a growing estimate d of |w_0 - w*|.

`lr` is meant to stay at 1, under a schedule. `step_size` logs lr d. One gradient per step; four buffers.
`safeguard_warmup` leaves the learning rate out of the estimate's denominator, so that a warm-up does not
inflate d.
"""

from typing import Any

import optax

from learnlab.interfaces import Scalar
from learnlab.optimizers.adapter import state_field
from learnlab.optimizers.preconditioned.adam import DecayingAdam
from learnlab.optimizers.weight_decay import decay_mask
from learnlab.settings import Positive


class Prodigy(DecayingAdam, inherits=True):
    d0: Positive
    bias_correction: bool = False
    safeguard_warmup: bool = False

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        def rate(count: Any) -> Scalar:
            """Optax always multiplies the learning rate by Adam's bias correction."""
            if self.bias_correction:
                return lr
            return lr * (1 - self.b1 ** (count + 1)) / (1 - self.b2 ** (count + 1)) ** 0.5

        return optax.contrib.prodigy(
            rate,
            betas=(self.b1, self.b2),
            eps=self.eps,
            estim_lr0=self.d0,
            weight_decay=self.weight_decay,
            safeguard_warmup=self.safeguard_warmup,
            weight_decay_mask=decay_mask(self.spare_vectors, self.roles),
        )

    def logged_step_size(self, lr: Scalar, before: optax.OptState, after: optax.OptState) -> Scalar:
        return lr * state_field(before, "estim_lr")
