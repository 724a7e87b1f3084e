"""Accelerated SGD for convex objectives, from Oberman's lectures.

From v = x and t = t0, for k = 1, 2, ...:

    h = min(c / k^alpha, sqrt(lr));   t <- t + h
    y = x + (2 h / t) (v - x);        g = a stochastic gradient at y
    x <- y - h sqrt(lr) g;            v <- v - (h t / 2) g

`lr` stands for 1/L. The lectures assume c <= sqrt(lr); the cap is ours, and keeps their condition
h <= 1/sqrt(L) for a larger c by holding h on a plateau first. With alpha = 0 and c = t0 = sqrt(lr) the
iterates are Nesterov's. One gradient per step; two copies of the parameters.

Also ours: `plateau` gives that plateau's length in steps, and so c = sqrt(lr) plateau^alpha. `warmup`
multiplies g by min(1, k / warmup).

For lr <= 1/L, a step adds at most (h t sigma)^2 to the expectation of t^2 gap(x) + 2 |v - x*|^2.
"""

from typing import Self

import jax.numpy as jnp
import optax
from jax import Array

from learnlab.interfaces import Budget, Metrics, Params, Problem, Roles, Scalar, Schedule, Unused
from learnlab.optimizers import guarantees
from learnlab.optimizers.accelerated.base import Accelerated, AcceleratedState
from learnlab.settings import NonNegative, Positive
from learnlab.theory import lyapunov


class AccSgd(Accelerated, inherits=True):
    warmup_setting = "warmup"
    unused_settings = (
        Unused(("optimizer.c",), "optimizer.plateau replaces it", lambda self, *_: self.plateau is not None),
    )

    c: Positive
    plateau: Positive | None = None
    warmup: NonNegative | None = None
    alpha: NonNegative
    t0: NonNegative

    @property
    def start_time(self) -> Scalar:
        return self.t0

    def h(self, steps: Array) -> Scalar:
        c = self.c if self.plateau is None else self.lr**0.5 * self.plateau**self.alpha
        return jnp.minimum(c / (steps + 1) ** self.alpha, self.lr**0.5)

    def prepare(self, problem: Problem, budget: Budget, schedule: Schedule) -> Self:
        if self.lyapunov and self.warmup:
            guarantees.refuse("steps along the gradient itself", "Leave optimizer.warmup unset")
        return super().prepare(problem, budget, schedule)

    def direction(
        self, state: AcceleratedState, gradient: Params, roles: Roles
    ) -> tuple[Params, AcceleratedState]:
        direction, state = super().direction(state, gradient, roles)
        if self.warmup is None:
            return direction, state
        rise = jnp.minimum(1, (state.steps + 1) / jnp.maximum(self.warmup, 1))
        return optax.tree.scale(rise, direction), state

    def weight(self, h: Scalar, t: Scalar) -> Scalar:
        return 2 * h / t

    def next_v(self, h: Scalar, t: Scalar, x: Array, v: Array, g: Array) -> Array:
        return v - h * t / 2 * g

    def energy(self, t: Scalar, gap: Scalar, v_squared_distance: Scalar) -> Scalar:
        return lyapunov.convex(t, gap, v_squared_distance)

    def next_bound(self, h: Scalar, t: Scalar, bound: Array, noise: Scalar) -> Array:
        return bound + (h * t * noise) ** 2

    def measure(self, problem: Problem, state: AcceleratedState) -> Metrics:
        if state.bound is None:
            return {}
        on_gap = jnp.where(state.t > 0, state.bound / state.t**2, guarantees.constants(problem).start_gap)
        return super().measure(problem, state) | {"gap_bound": on_gap}
