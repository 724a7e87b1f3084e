"""Which parameters decoupled weight decay acts on."""

from collections.abc import Callable

import jax

from learnlab.contracts.roles import matrix_mask, roles_from_shapes
from learnlab.interfaces import Params, Roles, Unused

UNUSED_SPARING = Unused(
    ("optimizer.spare_vectors",),
    "there is no weight decay, or no vector to spare",
    lambda self, problem, budget: not self.weight_decay or all(jax.tree.leaves(matrix_mask(problem.roles()))),
)


def decay_mask(spare_vectors: bool, roles: Roles) -> Callable[[Params], Params] | None:
    """As optax takes it. A transformation that is used outside a run has no roles, and goes by shapes."""
    return (lambda params: matrix_mask(roles or roles_from_shapes(params))) if spare_vectors else None
