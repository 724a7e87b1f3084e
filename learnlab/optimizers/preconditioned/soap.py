"""SOAP (Vyas et al.): Adam in the eigenbases P and Q of Shampoo's factors L and R.

    M <- b1 M + (1 - b1) G;   V <- b2 V + (1 - b2) (P' G Q)^2
    W <- W - lr (P [Adam's direction for P' M Q and V] Q' + weight_decay W)
    L <- b2 L + (1 - b2) G G';   R <- b2 R + (1 - b2) G' G

The first gradient only starts the bases. Once in `frequency` steps, each basis is sorted by its
estimated eigenvalues, V with it, and takes one step of orthogonal iteration. One gradient per step. For an
m x n matrix it keeps 2 m^2 + 2 n^2 numbers beyond Adam's. A convolution has a factor and a basis for each
of its axes, unless `convolutions` is matrix.

Ours: a slight slope is added to each factor's diagonal. A batch's gradient has low rank, and without it
rounding would choose the basis of the rest, so that a run would depend on its device.
"""

from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import sequential_vmap

from learnlab.interfaces import Role, Tick, Unused
from learnlab.interfaces.optimizer import entrywise_gain
from learnlab.optimizers.preconditioned.kronecker import (
    Kronecker,
    Moments,
    factorize,
    on_sides,
    transformed,
    unit_scale,
)

SLOPE = 1e-4  # the most that is added, as a share of the mean eigenvalue
LARGEST_BATCHED_QR = 128


class Soap(Kronecker):
    unused_settings = (
        Unused(
            ("optimizer.convolutions",),
            "there is no convolution",
            lambda self, problem, budget: (
                not any(role.window_axes for role in jax.tree.leaves(problem.roles()))
            ),
        ),
    )

    convolutions: Literal["axes", "matrix"] = "axes"

    def sides(self, role: Role, shape: tuple[int, ...]) -> tuple[int, ...]:
        if self.convolutions == "matrix" or not role.window_axes:
            return super().sides(role, shape)
        return tuple(shape[axis] for axis in (*role.input_axes, *role.output_axes))

    def update_gain(self, role: Role, fan_in: int, fan_out: int) -> float | None:
        """In the eigenbasis an input meets one row of the update, whose entries are all of one size."""
        if role.name in ("hidden", "head") and fan_in <= self.max_size:
            return fan_out**0.5
        return entrywise_gain(self, role, fan_in, fan_out)

    def directions(
        self, moments: list[Moments], gradients: list[Array], tick: Tick
    ) -> tuple[list[Array], list[Moments]]:
        stepped = [self._direction(own, g, tick.step) for own, g in zip(moments, gradients, strict=True)]
        directions, moments = [direction for direction, _ in stepped], [own for _, own in stepped]
        if tick.is_ordinary:
            return directions, moments
        return directions, jax.lax.switch(
            jnp.where(tick.step == 0, 0, jnp.where(tick.step % self.frequency == 0, 1, 2)),
            [lambda: factorize(_eigenbases, moments), lambda: factorize(_iterated, moments), lambda: moments],
        )

    def _direction(self, moments: Moments, g: Array, step: Array) -> tuple[Array, Moments]:
        bases, inverses = moments.derived, on_sides(jnp.matrix_transpose, moments.derived)
        counted = jnp.where(step > 0, g, 0)
        m = self.b1 * moments.m + (1 - self.b1) * counted
        v = self.b2 * moments.v + (1 - self.b2) * transformed(counted, inverses) ** 2
        direction = transformed(self.adam(transformed(m, inverses), v, jnp.maximum(step, 1)), bases)
        return direction, Moments(m, v, self.averaged_factors(moments.factors, g), moments.derived)


def _eigenbases(moments: Moments) -> Moments:
    bases = on_sides(lambda factor: jnp.linalg.eigh(_sloped(factor))[1][:, ::-1], moments.factors)
    return moments._replace(derived=bases)


def _iterated(moments: Moments) -> Moments:
    """With V and the bases after one step of orthogonal iteration."""
    v, bases = moments.v, list(moments.derived)
    for axis, (factor, basis) in enumerate(zip(moments.factors, moments.derived, strict=True)):
        if factor is not None and basis is not None:
            product = _sloped(factor) @ basis
            order = jnp.argsort(jnp.sum(basis * product, axis=0), descending=True)
            v, bases[axis] = jnp.take(v, order, axis=axis), _orthonormalized(product[:, order])
    return moments._replace(v=v, derived=tuple(bases))


def _orthonormalized(matrix: Array) -> Array:
    """Q of its QR decomposition. A GPU gives a batch to geqrfBatched, which suits only small matrices."""

    def basis(matrix: Array) -> Array:
        return jnp.linalg.qr(matrix)[0]

    return (basis if len(matrix) <= LARGEST_BATCHED_QR else sequential_vmap(basis))(matrix)


def _sloped(factor: Array) -> Array:
    size = len(factor)
    return unit_scale(factor) + jnp.diag(SLOPE * jnp.arange(size, 0, -1, dtype=factor.dtype) / size)
