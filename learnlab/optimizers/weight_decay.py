"""Which parameters decoupled weight decay acts on."""

import jax

from learnlab.contracts.roles import matrix_mask
from learnlab.interfaces import Params, Roles, Unused

UNUSED_SPARING = Unused(
    ("optimizer.spare_vectors",),
    "there is no weight decay, or no vector to spare",
    lambda self, problem, budget: not self.weight_decay or all(jax.tree.leaves(matrix_mask(problem.roles()))),
)


def decay_mask(spare_vectors: bool, roles: Roles) -> Params | None:
    """As optax takes it."""
    return matrix_mask(roles) if spare_vectors else None
