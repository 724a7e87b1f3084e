"""NorMuon (Li et al.): Muon, with each output neuron's update divided by its own running size.

    O = Muon's orthogonalized momentum;   v <- b2 v + (1 - b2) mean over the inputs of O^2
    O' = O / (sqrt(v) + eps);             Muon's step follows, with O' |O| / |O'| in place of O

This is the authors' code, which keeps Muon's norm and so its learning rates. Their paper sets the update's
root mean square to 0.2 instead. On a convolution it follows the paper, whose neuron is an output channel.
Their code there normalizes each row of each kernel, and keeps each kernel's norm.
"""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from learnlab.interfaces import Params, Role
from learnlab.optimizers.preconditioned.muon import UNUSED_WITHOUT_MATRICES, Muon
from learnlab.settings import Fraction

EPSILON = 1e-10


class Normuon(Muon, inherits=True):
    unused_settings = (
        UNUSED_WITHOUT_MATRICES._replace(keys=("optimizer.b2",), reason="there are no matrices for it"),
    )

    b2: Fraction

    def after_orthogonalizing(self, roles: Any) -> optax.GradientTransformation:
        def update(updates: Params, moments: Params, params: Params = None) -> tuple[Params, Params]:
            squares = jax.tree.map(_mean_squares, updates, roles)
            moments = optax.tree.update_moment(squares, moments, self.b2, 1)
            return jax.tree.map(_normalized, updates, moments, roles), moments

        return optax.GradientTransformation(
            lambda params: optax.tree.zeros_like(jax.tree.map(_mean_squares, params, roles)), update
        )


def _mean_squares(update: Array, role: Role) -> Array:
    return jnp.mean(update**2, axis=role.input_axes, keepdims=True)


def _normalized(update: Array, moment: Array, role: Role) -> Array:
    divided = update / (jnp.sqrt(moment) + EPSILON)
    return divided * role.norms(update) / (role.norms(divided) + EPSILON)
