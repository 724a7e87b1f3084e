"""Shampoo (Gupta, Koren and Singer), with the length of each matrix's step taken from Adam (Anil et al.).

    L <- b2 L + (1 - b2) G G';   R <- b2 R + (1 - b2) G' G;   M and V are Adam's averages
    D = L^(-1/4) M R^(-1/4);     W <- W - lr (D |Adam's direction| / |D| + weight_decay W)

Where one side is left out, the other's power is -1/2. Each eigenvalue first gains `damping` times the
greatest. The powers are made at each of the first `frequency` steps, and then once in `frequency` steps.
One gradient per step. For an m x n matrix it keeps 2 m^2 + 2 n^2 numbers beyond Adam's.

Departure: a convolution is one matrix, of all its inputs by its outputs.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.interfaces import Tick
from learnlab.optimizers.preconditioned.kronecker import (
    UNUSED_FREQUENCY,
    Kronecker,
    Moments,
    factorize,
    on_sides,
    transformed,
    unit_scale,
)
from learnlab.settings import Positive


class Shampoo(Kronecker):
    unused_settings = (UNUSED_FREQUENCY._replace(keys=("optimizer.damping",)),)

    damping: Positive

    def has_occasional_work(self, step: Any) -> Any:
        return (step < self.frequency) | (step % self.frequency == 0)

    def directions(
        self, moments: list[Moments], gradients: list[Array], tick: Tick
    ) -> tuple[list[Array], list[Moments]]:
        moments = averaged = list(map(self._averaged, moments, gradients))
        if not tick.is_ordinary:
            is_due = self.has_occasional_work(tick.step)
            moments = jax.lax.cond(is_due, lambda: factorize(self._with_powers, averaged), lambda: averaged)
        return [self._direction(own, tick.step) for own in moments], moments

    def _averaged(self, moments: Moments, g: Array) -> Moments:
        m = self.b1 * moments.m + (1 - self.b1) * g
        v = self.b2 * moments.v + (1 - self.b2) * g**2
        return Moments(m, v, self.averaged_factors(moments.factors, g), moments.derived)

    def _direction(self, moments: Moments, step: Array) -> Array:
        adam = self.adam(moments.m, moments.v, step + 1)
        if not jax.tree.leaves(moments.factors):
            return adam
        d = transformed(moments.m, moments.derived)
        length, wanted = (jnp.linalg.norm(own, axis=(-2, -1), keepdims=True) for own in (d, adam))
        return d * (wanted / jnp.where(length > 0, length, 1))

    def _with_powers(self, moments: Moments) -> Moments:
        exponent = -1 / (2 * len(jax.tree.leaves(moments.factors)))
        return moments._replace(derived=on_sides(functools.partial(self._power, exponent), moments.factors))

    def _power(self, exponent: float, factor: Array) -> Array:
        """Up to a constant, which the step's length does not depend on."""
        values, vectors = jnp.linalg.eigh(unit_scale(factor))
        damped = jnp.maximum(values, 0) + self.damping * jnp.maximum(values[-1], 1)
        return (vectors * damped**exponent) @ vectors.T
