"""Shampoo (Gupta, Koren and Singer), with the length of each matrix's step taken from Adam (Anil et al.).

    L <- b2 L + (1 - b2) G G';   R <- b2 R + (1 - b2) G' G;   M and V are Adam's averages
    D = L^(-1/4) M R^(-1/4);     W <- W - lr (D |Adam's direction| / |D| + weight_decay W)

Where one side is left out, the other's power is -1/2. Each eigenvalue first gains `damping` times the
greatest. The powers are made at each of the first `frequency` steps, and then once in `frequency` steps.
One gradient a step. For an m x n matrix it keeps 2 m^2 + 2 n^2 numbers beyond Adam's.
"""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.optimizers.preconditioned.kronecker import Kronecker, Moments, between, on_sides, unit_scale
from learnlab.settings import Positive


class Shampoo(Kronecker):
    damping: Positive

    def direction(self, moments: Moments, g: Array, step: Array) -> tuple[Array, Moments]:
        m = self.b1 * moments.m + (1 - self.b1) * g
        v = self.b2 * moments.v + (1 - self.b2) * g**2
        adam, factors = self.adam(m, v, step + 1), self.averaged_factors(moments.factors, g)
        if not (sides := sum(factor is not None for factor in factors)):
            return adam, moments._replace(m=m, v=v)
        powers = jax.lax.cond(
            (step < self.frequency) | (step % self.frequency == 0),
            lambda: on_sides(functools.partial(self._power, -1 / (2 * sides)), factors),
            lambda: moments.derived,
        )
        d = between(powers[0], m, powers[1])
        length = jnp.linalg.norm(d)
        return d * (jnp.linalg.norm(adam) / jnp.where(length > 0, length, 1)), Moments(m, v, factors, powers)

    def _power(self, exponent: float, factor: Array) -> Array:
        """Up to a constant, which the step's length does not depend on."""
        values, vectors = jnp.linalg.eigh(unit_scale(factor))
        damped = jnp.maximum(values, 0) + self.damping * jnp.maximum(values[-1], 1)
        return (vectors * damped**exponent) @ vectors.T
