"""Accelerated SGD for strongly convex objectives.

The lectures give only its bound; this recurrence is a reconstruction that meets it.
From v = x, for k = 0, 1, ..., with K = warmup and the old x and v on every right-hand side:

    h = sqrt(lr) / (1 + max(0, k - K) sqrt(mu lr) / 2);   w = h sqrt(mu) / (1 + h sqrt(mu))
    y = x + w (v - x);                                    g = a stochastic gradient at y
    x <- y - h sqrt(lr) g;                                v <- v + w (x - v) - (h / sqrt(mu)) g

`lr` stands for 1/L. During the warm-up this is strongly convex Nesterov. One gradient per step; two
copies of the parameters.

For lr <= 1/L, a step takes the expectation E of gap(x) + (mu / 2) |v - x*|^2 to at most
(1 - h sqrt(mu)) E + (h sigma)^2.
"""

from dataclasses import replace
from typing import Self

import jax.numpy as jnp
from jax import Array

from learnlab.interfaces import Budget, Problem, Scalar, Schedule
from learnlab.optimizers import guarantees
from learnlab.optimizers.accelerated.base import Accelerated
from learnlab.optimizers.accelerated.nesterov import check_convexity
from learnlab.settings import NonNegativeOrAuto, PositiveOrAuto
from learnlab.theory import lyapunov, rates

FOREVER = 2.0**31  # more steps than a run can have


class AccSgdStrong(Accelerated, inherits=True):
    mu: PositiveOrAuto
    warmup: NonNegativeOrAuto

    def prepare(self, problem: Problem, budget: Budget, schedule: Schedule) -> Self:
        method = super().prepare(problem, budget, schedule)
        if method.mu == "auto":
            # Without a known mu, take the one at which the warm-up's momentum (1 - r) / (1 + r) is 0.9.
            method = replace(method, mu=problem.facts.convexity or 1 / (19**2 * method.lr))
        check_convexity(method.mu, method.lr)
        if method.lyapunov:
            guarantees.require_strongly_convex(problem, method.mu, "optimizer.mu")
        return replace(method, warmup=method._warmup(problem, budget)) if method.warmup == "auto" else method

    def _warmup(self, problem: Problem, budget: Budget) -> float:
        """The steps until the bound on the Lyapunov function falls to where decaying steps pay."""
        facts = problem.facts
        if facts.noise == 0 or (problem.size is not None and budget.batch_size is None):
            return FOREVER
        if facts.noise is None or facts.start_gap is None or facts.start_distance is None:
            return float(budget.steps // 2)
        start = lyapunov.strongly_convex(self.mu, facts.start_gap, facts.start_distance**2)
        return min(FOREVER, rates.warmup(self.lr, self.mu, start, facts.noise))

    def h(self, steps: Array) -> Scalar:
        return self.lr**0.5 / (1 + jnp.maximum(0, steps - self.warmup) * (self.mu * self.lr) ** 0.5 / 2)

    def weight(self, h: Scalar, t: Scalar) -> Scalar:
        return h * self.mu**0.5 / (1 + h * self.mu**0.5)

    def next_v(self, h: Scalar, t: Scalar, x: Array, v: Array, g: Array) -> Array:
        return v + self.weight(h, t) * (x - v) - h / self.mu**0.5 * g

    def energy(self, t: Scalar, gap: Scalar, v_squared_distance: Scalar) -> Scalar:
        return lyapunov.strongly_convex(self.mu, gap, v_squared_distance)

    def next_bound(self, h: Scalar, t: Scalar, bound: Array, noise: Scalar) -> Array:
        return (1 - h * self.mu**0.5) * bound + (h * noise) ** 2
