"""Accelerated SGD's recurrence on RMS-normalized gradients. This method is ours, and not the lectures'.

    s <- b2 s + (1 - b2) g^2;   d = g / (sqrt(s / (1 - b2^k)) + eps)

`acc_sgd` then steps with d in place of g. Its x and v take the place of Adam's momentum and of a schedule.
The lectures' guarantee does not carry over. One gradient per step; three copies of the parameters.
"""

from typing import ClassVar

import optax

from learnlab.interfaces import Roles
from learnlab.optimizers.accelerated.acc_sgd import AccSgd
from learnlab.settings import Fraction, Positive


class AccAdam(AccSgd, inherits=True):
    follows_gradient = False
    # No keys of this form.
    c: ClassVar[None] = None  # type: ignore[misc]
    lyapunov: ClassVar[bool] = False  # type: ignore[misc]

    lr: Positive
    plateau: Positive
    b2: Fraction
    eps: Positive

    def preconditioner(self, roles: Roles) -> optax.GradientTransformation:
        return optax.scale_by_rms(self.b2, self.eps, eps_in_sqrt=False, bias_correction=True)
