"""Sharpness-aware minimization (Foret et al.), around any optimizer that asks the problem for gradients.

The loss's gradient g at w gives way to its gradient at w + rho g / |g|, on the same batch with the same
randomness. A penalty's gradient stays at w. Each gradient costs two.
"""

import jax.numpy as jnp
import optax
from jax import Array

from learnlab.interfaces import Params, Regularizer
from learnlab.interfaces.regularizer import LossGradient
from learnlab.settings import NonNegative


class Sam(Regularizer):
    rho: NonNegative

    def change_gradient(self, of_loss: LossGradient, params: Params) -> tuple[Array, Params]:
        loss, gradient = of_loss(params)
        length = optax.tree.norm(gradient)
        worst = optax.tree.add_scale(params, self.rho / jnp.where(length > 0, length, 1), gradient)
        return loss, of_loss(worst)[1]
