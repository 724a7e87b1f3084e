"""The layers that models share."""

from collections.abc import Callable
from typing import Any, Literal

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

Hidden = Callable[[Array], Array]
Activation = Literal["relu", "sigmoid", "tanh", "clamped_relu", "square"]

ACTIVATIONS: dict[str, Hidden] = {
    "relu": jax.nn.relu,
    "sigmoid": jax.nn.sigmoid,
    "tanh": jnp.tanh,
    "clamped_relu": lambda z: jnp.clip(z, 0, 1),
    "square": jnp.square,
}


def normal(scale: float) -> nnx.Initializer:
    """Weights drawn from scale * N(0, 1 / fan_in)."""
    unit = nnx.initializers.variance_scaling(1.0, "fan_in", "normal")
    return lambda *args, **kwargs: scale * unit(*args, **kwargs)


def unrounded(x: Array, kernel: Array, axes: Any, precision: Any = None, **_: Any) -> Array:
    """The `dot_general` of an output layer. It gives float32 logits from bfloat16 factors."""
    dtype = jnp.result_type(x, kernel, "float32")
    return jax.lax.dot_general(x, kernel, axes, precision, preferred_element_type=dtype)


def output_layer(
    inputs: int, outputs: int, init: nnx.Initializer, rngs: nnx.Rngs, bias: bool = True
) -> nnx.Linear:
    return nnx.Linear(inputs, outputs, use_bias=bias, kernel_init=init, dot_general=unrounded, rngs=rngs)


def first_layer(layer: nnx.Linear, x: Any) -> Array:
    """Of flattened inputs, or of sparse ones."""
    if not getattr(x, "is_sparse", False):
        return layer(x.reshape(len(x), -1))
    products = x @ layer.kernel[...]
    return products if layer.bias is None else products + layer.bias[...]


def unchanged(activations: Array) -> Array:
    """`hidden`, where no regularizer acts."""
    return activations
