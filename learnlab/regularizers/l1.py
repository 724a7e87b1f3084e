"""The penalty weight * |w|_1 on all parameters, biases included.

sdca, saga, svrg and fista take it by its proximal map, which gives exact zeros. Other optimizers follow its
subgradient, so parameters come close to zero and seldom equal it.
"""

import jax
import jax.numpy as jnp

from learnlab.interfaces import Params, Regularizer, Scalar
from learnlab.interfaces.needs import EXAMPLES
from learnlab.settings import NonNegative


class L1(Regularizer):
    requires = (EXAMPLES,)

    weight: NonNegative

    def penalty(self, params: Params) -> Scalar:
        # JAX gives abs a slope of 1 at zero, which would push every zero downwards. This has 0 there.
        return self.weight * sum(jnp.sum(leaf * jnp.sign(leaf)) for leaf in jax.tree.leaves(params))

    def as_l1(self) -> Scalar | None:
        return self.weight if type(self) is L1 else None
