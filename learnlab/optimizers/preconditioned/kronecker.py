"""What Shampoo and SOAP share: the averages L of G G' and R of G' G, for each weight matrix's gradient G.

Each weight is a (fan-in, fan-out) matrix by its role's axes, and stacked layers have factors of their own. A
method may instead keep a factor for each axis of a convolution. A side longer than `max_size` is left as it
is, which spares a large vocabulary's. A vector, and a matrix with no side left, move by Adam.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array

from learnlab.interfaces import Budget, Info, Optimizer, Params, Problem, Role, Schedule, Tick, Unused
from learnlab.interfaces.mesh import map_over_devices
from learnlab.optimizers.weight_decay import UNUSED_DECAY, Decay, require_one_rate_on_spheres
from learnlab.settings import Count, Fraction, NonNegative, Positive

Sides = tuple[Array | None, ...]  # a square matrix for each axis: for a matrix, its rows and its columns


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


class Kronecker(Optimizer, inherits=True):
    scheduled = True
    scaled_by = "method"
    unused_settings: ClassVar[tuple[Unused, ...]] = (
        *UNUSED_DECAY,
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
    cautious_decay: bool = False
    hyperball: bool = False
    frequency: Count
    max_size: Count

    @abstractmethod
    def directions(
        self, moments: list[Moments], gradients: list[Array], tick: Tick
    ) -> tuple[list[Array], list[Moments]]:
        """What a step subtracts from each weight, before `lr`; and the new moments."""

    def has_occasional_work(self, step: int) -> bool:
        return step % self.frequency == 0

    def prepare(self, problem: Problem, budget: Budget, schedule: Schedule) -> Self:
        require_one_rate_on_spheres(self, self.hyperball)
        return self

    def sides(self, role: Role, shape: tuple[int, ...]) -> tuple[int, ...]:
        """The lengths of the axes into which a weight is reshaped, each of which may get a factor."""
        return role.matrix_shape(shape)[-2:]

    def init(self, problem: Problem, params: Params, key: Array) -> KroneckerState:
        def blank(weight: Array, role: Role) -> Moments:
            zeros, sides = jnp.zeros_like(self._as_tensors(weight, role)), self.sides(role, weight.shape)
            identities = tuple(
                jnp.broadcast_to(jnp.eye(size, dtype=weight.dtype), (*zeros.shape[: -len(sides)], size, size))
                if role.is_matrix and size <= self.max_size
                else None
                for size in sides
            )
            return Moments(zeros, zeros, on_sides(jnp.zeros_like, identities), identities)

        return KroneckerState(params, jax.tree.map(blank, params, problem.roles()))

    def step(
        self, problem: Problem, state: KroneckerState, batch: Any, tick: Tick
    ) -> tuple[KroneckerState, Info]:
        loss, gradient = problem.gradient(state.params, batch, tick.key)
        tree: Any = jax.tree.structure(state.params)
        weights, gradients, moments, roles = map(
            tree.flatten_up_to, (state.params, gradient, state.moments, problem.roles())
        )
        with jax.default_matmul_precision("highest"):  # TF32 would round a factor's small eigenvalues away
            directions, moments = self.directions(
                moments, list(map(self._as_tensors, gradients, roles)), tick
            )
        lr = tick.step_size(self.lr)
        decay = Decay(self.weight_decay, self.cautious_decay, self.hyperball, self.spare_vectors)
        updates = tree.unflatten(
            decay.update(lr, role.from_matrices(direction, w.shape), w, role)
            for w, direction, role in zip(weights, directions, roles, strict=True)
        )
        params = optax.apply_updates(state.params, self.scaled(problem, updates))
        return KroneckerState(params, tree.unflatten(moments)), Info(loss, lr)

    def params(self, state: KroneckerState) -> Params:
        return state.params

    def averaged_factors(self, factors: Sides, g: Array) -> Sides:
        def averaged(old: Array, axis: int) -> Array:
            rows = jnp.moveaxis(g, axis, -len(factors)).reshape(*old.shape[:-1], -1)
            return self.b2 * old + (1 - self.b2) * (rows @ rows.mT)

        return on_sides(averaged, factors, range(-len(factors), 0))

    def adam(self, m: Array, v: Array, count: Array) -> Array:
        """Adam's direction, from averages of `count` terms."""
        return m / (1 - self.b1**count) / (jnp.sqrt(v / (1 - self.b2**count)) + self.eps)

    def _kept_sides(self, problem: Problem) -> list[bool]:
        pairs = zip(*map(jax.tree.leaves, (problem.roles(), problem.parameter_shapes())), strict=True)
        return [
            size <= self.max_size for role, w in pairs if role.is_matrix for size in self.sides(role, w.shape)
        ]

    def _as_tensors(self, array: Array, role: Role) -> Array:
        matrices = role.as_matrices(array)
        return matrices.reshape(*matrices.shape[:-2], *self.sides(role, array.shape))


def factorize(function: Callable[[Moments], Moments], moments: list[Moments]) -> list[Moments]:
    """Apply a function to each single matrix that has a side. The devices share this work."""
    numbers = [number for number, own in enumerate(moments) if jax.tree.leaves(own.factors)]
    chosen = [moments[number] for number in numbers]
    depths = [own.m.ndim - len(own.factors) for own in chosen]
    done = dict(zip(numbers, map_over_devices(function, chosen, depths), strict=True))
    return [done.get(number, own) for number, own in enumerate(moments)]


def on_sides(function: Callable[..., Array], sides: Sides, *others: Any) -> Sides:
    """Apply a function to each side that is kept."""
    return tuple(None if own[0] is None else function(*own) for own in zip(sides, *others, strict=True))


def transformed(g: Array, sides: Sides) -> Array:
    """Multiply `g` along each axis by that side's matrix, or not for None. For a matrix it is L G R'."""
    axes = "abcdefgh"[: len(sides)]
    for axis, matrix in zip(axes, sides, strict=True):
        if matrix is not None:
            g = jnp.einsum(f"...z{axis},...{axes}->...{axes.replace(axis, 'z')}", matrix, g)
    return g


def unit_scale(factor: Array) -> Array:
    """Divided by its mean eigenvalue, so that no size of gradient overflows what follows."""
    return factor / jnp.maximum(jnp.trace(factor) / len(factor), jnp.finfo(factor.dtype).tiny)
