"""Nesterov's method. From y = x, for k = 0, 1, ...:

    x' = y - lr * gradient at y;      y <- x' + beta (x' - x);      x <- x'

beta is k / (k + 3), or, given mu, (1 - r) / (1 + r) with r = sqrt(mu lr). Its guarantees need exact
gradients: with noisy ones it stalls at a noise floor, or diverges. Under a constraint x' is projected,
which keeps those guarantees.
"""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Budget, Info, Params, Problem, Schedule, Tick, known
from learnlab.optimizers.auto_rate import AutoRate
from learnlab.settings import PositiveOrAuto


class NesterovState(NamedTuple):
    x: Params
    y: Params


class Nesterov(AutoRate, inherits=True):
    scaled_by = "method"
    projects = True
    mu: PositiveOrAuto | None

    def prepare(self, problem: Problem, budget: Budget, schedule: Schedule) -> Self:
        method = super().prepare(problem, budget, schedule)
        if method.mu == "auto":
            method = replace(method, mu=known(problem.facts.convexity, "optimizer.mu", "strong convexity mu"))
        if method.mu is not None:
            check_convexity(method.mu, method.lr)
        return method

    def init(self, problem: Problem, params: Params, key: Array) -> NesterovState:
        params = problem.project(params)
        return NesterovState(params, params)

    def step(
        self, problem: Problem, state: NesterovState, batch: Any, tick: Tick
    ) -> tuple[NesterovState, Info]:
        if self.mu is None:
            beta = tick.step / (tick.step + 3)
        else:
            r = (self.mu * self.lr) ** 0.5
            beta = (1 - r) / (1 + r)
        loss, gradient = problem.gradient(state.y, batch, tick.key)
        direction = self.scaled(problem, gradient)
        x = problem.project(jax.tree.map(lambda y, g: y - self.lr * g, state.y, direction))
        y = jax.tree.map(lambda new, old: new + beta * (new - old), x, state.x)
        return NesterovState(x, y), Info(loss, self.lr)

    def params(self, state: NesterovState) -> Params:
        return state.x


def check_convexity(mu: float, lr: float) -> None:
    if mu * lr > 1 + 1e-12:
        raise Refusal(f"optimizer.mu={mu:g} exceeds L = 1/optimizer.lr = {1 / lr:g}. Lower one of them.")
