"""What each parameter is for, and which of its axes are inputs and outputs."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from learnlab.interfaces.types import Params

RoleName = Literal["embedding", "hidden", "head", "vector"]


@dataclass(frozen=True)
class Role:
    """The role of one parameter. Any axis of a matrix that is neither an input nor an output stacks layers.

    A vector, such as a bias or a norm's gain, acts elementwise whatever its shape, and has no such axes.
    """

    name: RoleName
    input_axes: tuple[int, ...] = ()
    output_axes: tuple[int, ...] = ()
    window_axes: tuple[int, ...] = field(default=(), compare=False)  # a convolution's, among its input axes
    is_pytorchs: bool = field(default=False, compare=False)  # whether its array has PyTorch's layout

    @classmethod
    def from_shape(cls, shape: tuple[int, ...], stacked: int = 0) -> "Role":
        """For an array of no known layer: a matrix onto its last axis, if it has two beside the `stacked`."""
        *inputs, last = range(stacked, len(shape)) or [0]
        return cls("hidden", tuple(inputs), (last,)) if inputs else cls("vector")

    @property
    def is_matrix(self) -> bool:
        return self.name != "vector"

    def without_layer(self, array: Any) -> "Role":
        """This role, had the array's shape alone given its axes."""
        guess = Role.from_shape(array.shape)
        return replace(guess, name=self.name) if self.is_matrix and guess.is_matrix else guess

    def matrix_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """(stacked axes..., fan-in, fan-out). A vector is one row."""
        if not self.is_matrix:
            return 1, math.prod(shape)
        fans = (math.prod(shape[axis] for axis in axes) for axes in (self.input_axes, self.output_axes))
        return *(shape[axis] for axis in self._stacked_axes(len(shape))), *fans

    def as_matrices(self, array: Array) -> Array:
        """Rearrange a parameter, or its gradient, to `matrix_shape`."""
        return array.transpose(self._order(array.ndim)).reshape(self.matrix_shape(array.shape))

    def from_matrices(self, matrices: Array, shape: tuple[int, ...]) -> Array:
        """The inverse of `as_matrices`."""
        order = self._order(len(shape))
        return matrices.reshape([shape[axis] for axis in order]).transpose(np.argsort(order).tolist())

    def norms(self, array: Array) -> Array:
        """The Frobenius norm of each of its matrices, in a shape that broadcasts against it."""
        return jnp.sqrt(jnp.sum(array**2, axis=(*self.input_axes, *self.output_axes), keepdims=True))

    def _stacked_axes(self, ndim: int) -> list[int]:
        return [axis for axis in range(ndim) if axis not in (*self.input_axes, *self.output_axes)]

    def _order(self, ndim: int) -> list[int]:
        return [*self._stacked_axes(ndim), *self.input_axes, *self.output_axes]


Roles = Any  # a pytree like the parameters, with a Role for each array


def roles_from_shapes(params: Params) -> Roles:
    return jax.tree.map(lambda leaf: Role.from_shape(leaf.shape), params)


def role_names(roles: Roles) -> Params:
    """A label for each parameter, as `optax.partition` takes them."""
    return jax.tree.map(lambda role: role.name, roles)


def matrix_mask(roles: Roles) -> Params:
    """True for embeddings, hidden weights and the head; false for vectors."""
    return jax.tree.map(lambda role: role.is_matrix, roles)
