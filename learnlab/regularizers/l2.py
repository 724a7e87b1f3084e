"""The penalty (weight / 2) |w|^2 on all parameters, biases included.

It is part of the objective, unlike an optimizer's decoupled `weight_decay`.
"""

from collections.abc import Callable

import optax

from learnlab.interfaces import Params, Regularizer, Scalar
from learnlab.settings import NonNegative


class L2(Regularizer):
    weight: NonNegative

    def penalty(self, params: Params) -> Scalar:
        return self.weight / 2 * optax.tree.norm(params, squared=True)

    @property
    def l2(self) -> Scalar:
        return self.weight

    def is_l2_on(self, shapes: Callable[[], Params]) -> bool:
        return type(self) is L2 or super().is_l2_on(shapes)
