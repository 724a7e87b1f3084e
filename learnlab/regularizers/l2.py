"""The penalty (weight / 2) |w|^2 on all parameters, biases included unless `spare_vectors`.

It is part of the objective, unlike an optimizer's decoupled `weight_decay`.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import Self

import jax
import optax

from learnlab.interfaces import Params, Regularizer, Roles, Scalar, Unused
from learnlab.interfaces.roles import matrix_mask, roles_from_shapes
from learnlab.settings import NonNegative


class L2(Regularizer):
    unused_settings = (
        Unused(
            ("regularizer.l2.spare_vectors",),
            "there is no vector to spare",
            lambda self, problem, budget: all(jax.tree.leaves(matrix_mask(problem.roles()))),
        ),
    )

    weight: NonNegative
    spare_vectors: bool = False
    _penalized: Params = None  # with `spare_vectors`: whether each parameter is

    def with_roles(self, roles: Roles) -> Self:
        return replace(self, _penalized=matrix_mask(roles)) if self.spare_vectors else self

    def penalty(self, params: Params) -> Scalar:
        if self.spare_vectors:
            mask = self._penalized or matrix_mask(roles_from_shapes(params))
            params = list(itertools.compress(jax.tree.leaves(params), jax.tree.leaves(mask)))
        return self.weight / 2 * optax.tree.norm(params, squared=True)

    @property
    def l2(self) -> Scalar:
        return self.weight

    def is_l2_on(self, shapes: Callable[[], Params]) -> bool:
        return (type(self) is L2 and not self.spare_vectors) or super().is_l2_on(shapes)
