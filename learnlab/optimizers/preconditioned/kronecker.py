"""What Shampoo and SOAP share: the averages L of G G' and R of G' G, for each weight matrix's gradient G.

A convolution kernel is a (fan-in, fan-out) matrix. A side longer than `max_size` is left as it is, which
spares a large vocabulary's. An array with no side left, such as a bias, moves by Adam.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.interfaces import Info, Optimizer, Params, Problem, Tick, Unused
from learnlab.optimizers.weight_decay import UNUSED_SPARING
from learnlab.settings import Count, Fraction, NonNegative, Positive

Sides = tuple[Array | None, Array | None]  # a square matrix for the rows, and one for the columns


class Moments(NamedTuple):
    """Of one array of parameters, as a matrix."""

    m: Array
    v: Array
    factors: Sides  # L and R
    derived: Sides  # what the method last made of them


class KroneckerState(NamedTuple):
    params: Params
    moments: Any  # like `params`, with Moments for each array


class Kronecker(Optimizer):
    scheduled = True
    unused_settings: ClassVar[tuple[Unused, ...]] = (
        UNUSED_SPARING,
        Unused(
            ("optimizer.frequency",),
            "no matrix has a side of at most optimizer.max_size, so all moves by Adam",
            lambda self, problem, budget: not any(self._kept_sides(problem)),
        ),
        Unused(
            ("optimizer.max_size",),
            "no matrix has a longer side",
            lambda self, problem, budget: all(self._kept_sides(problem)),
        ),
    )

    lr: Positive
    b1: Fraction
    b2: Fraction
    eps: Positive
    weight_decay: NonNegative
    spare_vectors: bool
    frequency: Count
    max_size: Count

    @abstractmethod
    def direction(self, moments: Moments, g: Array, step: Array) -> tuple[Array, Moments]:
        """What a step subtracts from one matrix, before `lr`; and its new moments. `step` counts from 0."""

    def init(self, problem: Problem, params: Params, key: Array) -> KroneckerState:
        def blank(weight: Array) -> Moments:
            zeros = jnp.zeros_like(_as_matrix(weight))
            left, right = (
                jnp.eye(size, dtype=weight.dtype) if weight.ndim > 1 and size <= self.max_size else None
                for size in zeros.shape
            )
            return Moments(zeros, zeros, on_sides(jnp.zeros_like, (left, right)), (left, right))

        return KroneckerState(params, jax.tree.map(blank, params))

    def step(
        self, problem: Problem, state: KroneckerState, batch: Any, tick: Tick
    ) -> tuple[KroneckerState, Info]:
        loss, gradient = problem.gradient(state.params, batch, tick.key)
        lr, weights = tick.step_size(self.lr), jax.tree.leaves(state.params)
        tree: Any = jax.tree.structure(state.params)
        params, moments = [], []
        for w, g, own in zip(
            weights, jax.tree.leaves(gradient), tree.flatten_up_to(state.moments), strict=True
        ):
            direction, own = self.direction(own, _as_matrix(g), tick.step)
            decay = 0 if self.spare_vectors and w.ndim < 2 else self.weight_decay
            params.append(w - lr * (direction.reshape(w.shape) + decay * w))
            moments.append(own)
        return KroneckerState(tree.unflatten(params), tree.unflatten(moments)), Info(loss, lr)

    def params(self, state: KroneckerState) -> Params:
        return state.params

    def averaged_factors(self, factors: Sides, g: Array) -> Sides:
        return on_sides(lambda old, side: self.b2 * old + (1 - self.b2) * (side @ side.T), factors, (g, g.T))

    def adam(self, m: Array, v: Array, count: Array) -> Array:
        """Adam's direction, from averages of `count` terms."""
        return m / (1 - self.b1**count) / (jnp.sqrt(v / (1 - self.b2**count)) + self.eps)

    def _kept_sides(self, problem: Problem) -> list[bool]:
        matrices = [leaf for leaf in jax.tree.leaves(problem.parameter_shapes()) if leaf.ndim > 1]
        return [size <= self.max_size for w in matrices for size in (w.size // w.shape[-1], w.shape[-1])]


def on_sides(function: Callable[..., Array], sides: Sides, *others: Any) -> Sides:
    """Apply a function to each side that is kept."""
    left, right = (None if own[0] is None else function(*own) for own in zip(sides, *others, strict=True))
    return left, right


def between(left: Array | None, g: Array, right: Array | None) -> Array:
    """left @ g @ right, where None is the identity."""
    g = g if left is None else left @ g
    return g if right is None else g @ right


def unit_scale(factor: Array) -> Array:
    """Divided by its mean eigenvalue, so that no size of gradient overflows what follows."""
    return factor / jnp.maximum(jnp.trace(factor) / len(factor), jnp.finfo(factor.dtype).tiny)


def _as_matrix(weight: Array) -> Array:
    return weight.reshape(-1, weight.shape[-1] if weight.ndim else 1)
