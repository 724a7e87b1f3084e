"""The penalty weight * |w|_1 on all parameters, biases included.

Optimizers follow its subgradient, so parameters come close to zero and seldom equal it. For exact zeros,
use l1_ball.
"""

from typing import Self

import jax
import jax.numpy as jnp

from learnlab.errors import Refusal
from learnlab.interfaces import Params, Regularizer, Scalar, Schema
from learnlab.settings import NonNegative


class L1(Regularizer):
    weight: NonNegative

    def prepare(self, schema: Schema | None) -> Self:
        if schema is None:
            raise Refusal(
                "regularizer=l1 is not smooth, so this dataset's known constants would not hold. "
                "Use regularizer=l2, or a dataset of examples."
            )
        return self

    def penalty(self, params: Params) -> Scalar:
        # JAX gives abs a slope of 1 at zero, which would push every zero downwards. This has 0 there.
        return self.weight * sum(jnp.sum(leaf * jnp.sign(leaf)) for leaf in jax.tree.leaves(params))
