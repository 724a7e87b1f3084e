"""Which parameters decoupled weight decay acts on."""

from collections.abc import Callable

import jax

from learnlab.interfaces import Params, Unused

UNUSED_SPARING = Unused(
    ("optimizer.spare_vectors",),
    "there is no weight decay, or no vector to spare",
    lambda self, problem, budget: (
        not self.weight_decay or all(jax.tree.leaves(are_matrices(problem.parameter_shapes())))
    ),
)


def are_matrices(params: Params) -> Params:
    """False for biases and for the gains of norms; true for embeddings and convolution kernels too."""
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)


def decay_mask(spare_vectors: bool) -> Callable[[Params], Params] | None:
    """As optax takes it."""
    return are_matrices if spare_vectors else None
