"""Accelerated SGD for convex objectives, from Oberman's lectures.

From v = x and t = t0, for k = 1, 2, ...:

    h = min(c / k^alpha, sqrt(lr));   t <- t + h
    y = x + (2 h / t) (v - x);        g = a stochastic gradient at y
    x <- y - h sqrt(lr) g;            v <- v - (h t / 2) g

`lr` stands for 1/L. The lectures assume c <= sqrt(lr); the cap is ours, and keeps their condition
h <= 1/sqrt(L) for a larger c by holding h on a plateau first. With alpha = 0 and c = t0 = sqrt(lr) the
iterates are Nesterov's. One gradient a step; two copies of the parameters.
"""

import jax.numpy as jnp
from jax import Array

from learnlab.interfaces import Scalar
from learnlab.optimizers.accelerated import Accelerated
from learnlab.settings import NonNegative, Positive


class AccSgd(Accelerated):
    c: Positive
    alpha: NonNegative
    t0: NonNegative

    @property
    def start_time(self) -> Scalar:
        return self.t0

    def h(self, steps: Array) -> Scalar:
        return jnp.minimum(self.c / (steps + 1) ** self.alpha, self.lr**0.5)

    def weight(self, h: Scalar, t: Scalar) -> Scalar:
        return 2 * h / t

    def next_v(self, h: Scalar, t: Scalar, x: Array, v: Array, g: Array) -> Array:
        return v - h * t / 2 * g
