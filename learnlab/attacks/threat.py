"""The inputs that an attacker may reach: a ball about each example, within the inputs' range."""

import math
from typing import Annotated, Literal, NamedTuple

import jax
import jax.numpy as jnp
import pydantic
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Scalar, Schema

Norm = Literal["linf", "l2"]
Steps = Annotated[int, pydantic.Field(gt=0, le=1_000_000)]  # of one run of PGD

NEWTON_STEPS = 6


class Threat(NamedTuple):
    norm: Norm
    eps: Scalar  # in raw input units
    boxed: bool  # whether inputs lie in [0, 1], as images do

    def step(self, origin: Array, x: Array, gradient: Array, size: Scalar) -> Array:
        """One step of projected steepest ascent, of length `size * eps`."""
        return self.project(origin, x + size * self.eps * steepest(gradient, self.norm))

    def project(self, origin: Array, x: Array) -> Array:
        """The nearest point of the ball's intersection with the range."""
        if self.norm == "linf":
            return self.clip(jnp.clip(x, origin - self.eps, origin + self.eps))
        # It is clip(origin + t move) for the greatest t <= 1 that stays in the ball. Shrinking first and
        # clipping afterwards would leave part of eps unspent. The squared length is concave and piecewise
        # linear in t^2, so Newton's method rises to the answer, and each of its iterates is feasible.
        move = x - origin
        squares = move**2
        room = jnp.where(move > 0, 1 - origin, origin) ** 2 if self.boxed else jnp.inf
        scale = jnp.zeros_like(total(squares))
        for _ in range(NEWTON_STEPS if self.boxed else 1):
            free = scale * squares < room
            left = jnp.maximum(self.eps**2 - total(jnp.where(free, 0, room)), 0)
            slope = total(jnp.where(free, squares, 0))
            scale = jnp.where(slope > left, left / jnp.where(slope > 0, slope, 1), 1)
        return self.clip(origin + jnp.sqrt(scale) * move)

    def draw(self, origin: Array, key: Array) -> Array:
        """A uniform point of each ball, clipped to the range."""
        if self.norm == "linf":
            unit = jax.random.uniform(key, origin.shape, origin.dtype, -1, 1)
        else:
            first, second = jax.random.split(key)
            unit = steepest(jax.random.normal(first, origin.shape, origin.dtype), "l2")
            radius = jax.random.uniform(second, total(origin).shape, origin.dtype)
            unit *= radius ** (1 / math.prod(origin.shape[1:]))
        return self.clip(origin + self.eps * unit)

    def clip(self, x: Array) -> Array:
        """To the inputs' range."""
        return jnp.clip(x, 0, 1) if self.boxed else x


def step_length(step: float | str, steps: int) -> float:
    """As a multiple of eps. With `auto` the steps can cross the ball, with a quarter to spare."""
    return min(1.0, 2.5 / steps) if isinstance(step, str) else step


def is_boxed(schema: Schema) -> bool:
    return schema.pixel_max is not None


def require_raw_units(key: str, eps: float, norm: Norm, schema: Schema) -> None:
    if is_boxed(schema) and eps > (1 if norm == "linf" else math.sqrt(math.prod(schema.shape))):
        raise Refusal(
            f"{key}={eps:g} reaches every image: pixels run from 0 to 1 here. For {eps:g} grey levels "
            f"of 255, write {key}={eps / 255:.4g}."
        )


def total(values: Array) -> Array:
    """Each example's sum, in a shape that broadcasts against the examples."""
    return jnp.sum(values, axis=tuple(range(1, values.ndim)), keepdims=True)


def steepest(gradient: Array, norm: Norm) -> Array:
    """For each example, the direction of unit norm along which the loss rises fastest; 0 if there is none."""
    gradient = jnp.nan_to_num(gradient)
    if norm == "linf":
        return jnp.sign(gradient)
    # Scaled first, since the squares of a confident model's gradient underflow.
    largest = jnp.max(jnp.abs(gradient), axis=tuple(range(1, gradient.ndim)), keepdims=True)
    gradient /= jnp.where(largest > 0, largest, 1)
    return gradient / jnp.sqrt(jnp.where(largest > 0, total(gradient**2), 1))


def dual_norm(gradient: Array, norm: Norm) -> Array:
    """|u|_1 for linf and |u|_2 for l2, one an example. Its derivative at u = 0 is 0, not NaN."""
    return total(gradient * steepest(jax.lax.stop_gradient(gradient), norm)).ravel()
