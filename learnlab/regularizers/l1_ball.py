"""The constraint that each neuron's incoming weights, with its bias, have an l1 norm of at most `radius`.

A neuron is one output of a dense layer, or one channel of a convolution: the last axis of a `kernel`.
Other parameters, such as batch norm's, are left free.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Params, Regularizer, Scalar
from learnlab.interfaces.needs import EXAMPLES
from learnlab.settings import Positive


class L1Ball(Regularizer):
    requires = (EXAMPLES,)

    radius: Positive

    def project(self, params: Params) -> Params:
        if not any(map(_is_layer, jax.tree.leaves(params, is_leaf=_is_layer))):
            raise Refusal("regularizer=l1_ball needs a model with dense or convolutional layers.")
        return jax.tree.map(
            lambda node: self._layer(node) if _is_layer(node) else node, params, is_leaf=_is_layer
        )

    def _layer(self, layer: dict[str, Array]) -> dict[str, Array]:
        own = {name: layer[name] for name in ("kernel", "bias") if layer.get(name) is not None}
        neurons = layer["kernel"].shape[-1]
        cut = _threshold(jnp.concatenate([abs(w).reshape(-1, neurons) for w in own.values()]), self.radius)
        return layer | {name: w - jnp.clip(w, -cut, cut) for name, w in own.items()}


def _is_layer(node: Any) -> bool:
    return isinstance(node, dict) and "kernel" in node


def _threshold(sizes: Array, radius: Scalar) -> Array:
    """For each column, the least cut >= 0 for which sum(max(sizes - cut, 0)) <= radius.

    Newton's method on that piecewise linear sum rises to the exact answer in a few passes, with no sort.
    """

    def improve(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        cut = carry[0]
        above = sizes > cut
        found = (jnp.sum(sizes, axis=0, where=above) - radius) / jnp.maximum(above.sum(axis=0), 1)
        return jnp.maximum(cut, found), jnp.any(found > cut)

    start = jnp.zeros(sizes.shape[1], sizes.dtype), jnp.array(True)
    return jax.lax.while_loop(lambda carry: carry[1], improve, start)[0]
