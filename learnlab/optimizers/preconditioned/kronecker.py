"""What Shampoo and SOAP share: the averages L of G G' and R of G' G, for each weight matrix's gradient G.

Each weight is a (fan-in, fan-out) matrix by its role's axes, and stacked layers have factors of their own. A
side longer than `max_size` is left as it is, which spares a large vocabulary's. A vector, and a matrix with
no side left, move by Adam.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.contracts.mesh import map_over_devices
from learnlab.interfaces import Info, Optimizer, Params, Problem, Role, Tick, Unused
from learnlab.optimizers.weight_decay import UNUSED_SPARING
from learnlab.settings import Count, Fraction, NonNegative, Positive

Sides = tuple[Array | None, Array | None]  # a square matrix for the rows, and one for the columns


UNUSED_FREQUENCY = Unused(
    ("optimizer.frequency",),
    "no matrix has a side of at most optimizer.max_size, so all moves by Adam",
    lambda self, problem, budget: not any(self._kept_sides(problem)),
)


class Moments(NamedTuple):
    """Of one parameter, as a matrix or a stack of them."""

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
        UNUSED_FREQUENCY,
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
    spare_vectors: bool = False
    frequency: Count
    max_size: Count

    @abstractmethod
    def directions(
        self, moments: list[Moments], gradients: list[Array], step: Array
    ) -> tuple[list[Array], list[Moments]]:
        """What a step subtracts from each weight, before `lr`; and the new moments. `step` counts from 0."""

    def init(self, problem: Problem, params: Params, key: Array) -> KroneckerState:
        def blank(weight: Array, role: Role) -> Moments:
            zeros = jnp.zeros_like(role.as_matrices(weight))
            left, right = (
                jnp.broadcast_to(jnp.eye(size, dtype=weight.dtype), (*zeros.shape[:-2], size, size))
                if role.is_matrix and size <= self.max_size
                else None
                for size in zeros.shape[-2:]
            )
            return Moments(zeros, zeros, on_sides(jnp.zeros_like, (left, right)), (left, right))

        return KroneckerState(params, jax.tree.map(blank, params, problem.roles()))

    def step(
        self, problem: Problem, state: KroneckerState, batch: Any, tick: Tick
    ) -> tuple[KroneckerState, Info]:
        loss, gradient = problem.gradient(state.params, batch, tick.key)
        tree: Any = jax.tree.structure(state.params)
        weights, gradients, moments, roles = map(
            tree.flatten_up_to, (state.params, gradient, state.moments, problem.roles())
        )
        matrices = [role.as_matrices(g) for role, g in zip(roles, gradients, strict=True)]
        directions, moments = self.directions(moments, matrices, tick.step)
        lr, params = tick.step_size(self.lr), []
        for w, direction, role in zip(weights, directions, roles, strict=True):
            decay = 0 if self.spare_vectors and not role.is_matrix else self.weight_decay
            params.append(w - lr * (role.from_matrices(direction, w.shape) + decay * w))
        return KroneckerState(tree.unflatten(params), tree.unflatten(moments)), Info(loss, lr)

    def params(self, state: KroneckerState) -> Params:
        return state.params

    def averaged_factors(self, factors: Sides, g: Array) -> Sides:
        return on_sides(
            lambda old, side: self.b2 * old + (1 - self.b2) * (side @ side.mT), factors, (g, g.mT)
        )

    def adam(self, m: Array, v: Array, count: Array) -> Array:
        """Adam's direction, from averages of `count` terms."""
        return m / (1 - self.b1**count) / (jnp.sqrt(v / (1 - self.b2**count)) + self.eps)

    def _kept_sides(self, problem: Problem) -> list[bool]:
        pairs = zip(*map(jax.tree.leaves, (problem.roles(), problem.parameter_shapes())), strict=True)
        sides = [role.matrix_shape(w.shape)[-2:] for role, w in pairs if role.is_matrix]
        return [size <= self.max_size for pair in sides for size in pair]


def factorize(function: Callable[[Moments], Moments], moments: list[Moments]) -> list[Moments]:
    """Apply a function to each single matrix that has a side. The devices share this work."""
    numbers = [number for number, own in enumerate(moments) if jax.tree.leaves(own.factors)]
    chosen = [moments[number] for number in numbers]
    done = dict(
        zip(numbers, map_over_devices(function, chosen, [own.m.ndim - 2 for own in chosen]), strict=True)
    )
    return [done.get(number, own) for number, own in enumerate(moments)]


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
