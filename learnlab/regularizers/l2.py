"""The penalty (weight / 2) |w|^2 on all parameters, biases included unless `spare_vectors`.

It is part of the objective, unlike an optimizer's decoupled `weight_decay`.
"""

from collections.abc import Callable

import jax
import optax

from learnlab.interfaces import Params, Regularizer, Scalar, Unused
from learnlab.settings import NonNegative


class L2(Regularizer):
    unused_settings = (
        Unused(
            ("regularizer.l2.spare_vectors",),
            "there is no vector to spare",
            lambda self, problem, budget: all(
                w.ndim > 1 for w in jax.tree.leaves(problem.parameter_shapes())
            ),
        ),
    )

    weight: NonNegative
    spare_vectors: bool = False

    def penalty(self, params: Params) -> Scalar:
        if self.spare_vectors:
            params = [leaf for leaf in jax.tree.leaves(params) if leaf.ndim > 1]
        return self.weight / 2 * optax.tree.norm(params, squared=True)

    @property
    def l2(self) -> Scalar:
        return self.weight

    def is_l2_on(self, shapes: Callable[[], Params]) -> bool:
        return (type(self) is L2 and not self.spare_vectors) or super().is_l2_on(shapes)
