"""MARS (Yuan et al.): AdamW on a variance-reduced gradient.

    C = G + gamma b1 / (1 - b1) (G - the previous G);   C <- C / max(1, |C|), for each matrix
    W <- W - lr (Adam's direction for C + weight_decay W)

This is MARS-AdamW in its approximate form, the authors' default: the previous gradient is that of the
previous batch, so a step costs one gradient. Vectors move by plain AdamW with betas of 0.9 and 0.95.

Departures: vectors share `lr` and `weight_decay` (see `lr_scale` and `spare_vectors`), and a convolution
counts as a matrix.
"""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from learnlab.interfaces import Params, Role, Scalar
from learnlab.optimizers.preconditioned.adam import AdamW
from learnlab.optimizers.unused import unused_without
from learnlab.settings import NonNegative

VECTOR_BETAS = 0.9, 0.95


class Mars(AdamW, inherits=True):
    unused_settings = (unused_without(("embedding", "hidden", "head"), "b1", "b2", "gamma"),)

    gamma: NonNegative

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        def correct(gradient: Params, previous: Params, params: Any = None) -> tuple[Params, Params]:
            return jax.tree.map(self._corrected, gradient, previous, self.roles), gradient

        adams = {
            "matrix": optax.scale_by_adam(self.b1, self.b2, self.eps),
            "vector": optax.scale_by_adam(*VECTOR_BETAS, self.eps),
        }
        labels = jax.tree.map(lambda role: "matrix" if role.is_matrix else "vector", self.roles)
        return optax.chain(
            optax.GradientTransformation(optax.tree.zeros_like, correct),
            optax.partition(adams, labels),
            self.decay.transformation(lr, self.roles),
        )

    def _corrected(self, g: Array, previous: Array, role: Role) -> Array:
        if not role.is_matrix:
            return g
        c = g + self.gamma * self.b1 / (1 - self.b1) * (g - previous)
        return c / jnp.maximum(1, role.norms(c))
