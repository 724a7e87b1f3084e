"""Decoupled weight decay, and what may replace it: the last part of a step, once its direction D is known.

    plain       W <- W - lr (D + weight_decay W)
    cautious    the same, but only the entries in which D and W share a sign decay (Chen et al.)
    Hyperball   W <- W - lr |W| D / |D|, scaled back to the norm that it had; no decay (Wen et al.)

Hyperball acts on hidden matrices, and the other parameters decay. Ours: a matrix that starts at zero would
stay there, so it takes the norm of a usual initialization, sqrt(fan-out / 3).
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Optimizer, Params, Role, Roles, Scalar, Unused
from learnlab.interfaces.roles import matrix_mask, roles_from_shapes
from learnlab.optimizers.unused import unused_without

UNUSED_SPARING = Unused(
    ("optimizer.spare_vectors",),
    "there is no weight decay, or no vector to spare",
    lambda self, problem, budget: not self.weight_decay or all(jax.tree.leaves(matrix_mask(problem.roles()))),
)
UNUSED_CAUTION = Unused(
    ("optimizer.cautious_decay",), "there is no weight decay", lambda self, *_: not self.weight_decay
)
UNUSED_HYPERBALL = unused_without(("hidden",), "hyperball")
UNUSED_DECAY = UNUSED_SPARING, UNUSED_CAUTION, UNUSED_HYPERBALL  # for a method with all of `Decay`'s keys


class Decay(NamedTuple):
    weight_decay: Scalar
    cautious: bool = False
    hyperball: bool = False
    spare_vectors: bool = False

    def update(self, lr: Scalar, direction: Array, w: Array, role: Role) -> Array:
        """What a step adds to `w`."""
        if self.hyperball and role.name == "hidden":
            return _on_its_sphere(lr, direction, w, role) - w
        if self.spare_vectors and not role.is_matrix:
            return -lr * direction
        decayed = jnp.where(direction * w >= 0, w, 0) if self.cautious else w
        return -lr * (direction + self.weight_decay * decayed)

    def transformation(self, lr: Scalar, roles: Roles) -> optax.GradientTransformation:
        """Turns directions into updates. Outside a run there are no roles, and it goes by shapes."""

        def updates(directions: Params, params: Params) -> Params:
            own = roles_from_shapes(params) if roles is None else roles
            return jax.tree.map(lambda *arrays: self.update(lr, *arrays), directions, params, own)

        return optax.stateless(updates)


def _on_its_sphere(lr: Scalar, direction: Array, w: Array, role: Role) -> Array:
    def unit(array: Array) -> Array:
        return array / jnp.maximum(role.norms(array), jnp.finfo(array.dtype).tiny)

    usual, norm = (role.matrix_shape(w.shape)[-1] / 3) ** 0.5, role.norms(w)
    return jnp.where(norm > 0, norm, usual) * unit(unit(w) - lr * unit(direction))


def require_one_rate_on_spheres(optimizer: Optimizer, hyperball: bool) -> None:
    if hyperball and "hidden" in optimizer.role_factors:
        raise Refusal(
            "optimizer.lr_scale.hidden would take the matrices off their spheres. Under optimizer.hyperball, "
            "set their learning rate with optimizer.lr, and scale the other roles."
        )


def decay_mask(spare_vectors: bool, roles: Roles) -> Callable[[Params], Params] | None:
    """As optax takes it. A transformation that is used outside a run has no roles, and goes by shapes."""
    return (lambda params: matrix_mask(roles or roles_from_shapes(params))) if spare_vectors else None
