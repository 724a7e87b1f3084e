"""SARAH (Nguyen, Liu, Scheinberg and Takac). Each epoch starts from the full gradient v, then

    v <- g_B(w) - g_B(w_before) + v;      w <- w - lr v

Two gradients a step and one pass an epoch.
"""

from typing import Any, NamedTuple

import optax
from jax import Array

from learnlab.interfaces import Budget, Info, Optimizer, Params, Problem, Tick
from learnlab.settings import Positive


class State(NamedTuple):
    w: Params
    before: Params
    v: Params


class Sarah(Optimizer):
    lr: Positive

    def init(self, problem: Problem, params: Params, key: Array) -> State:
        return State(params, params, optax.tree.zeros_like(params))

    def period(self, budget: Budget) -> int:
        return budget.steps_per_epoch

    def refresh(self, problem: Problem, state: State, key: Array) -> tuple[State, float]:
        _, full = problem.gradient(state.w, problem.batch(None), key)
        return State(state.w, state.w, full), 0.0

    def step(self, problem: Problem, state: State, batch: Any, tick: Tick) -> tuple[State, Info]:
        loss, now = problem.gradient(state.w, batch, tick.key)
        _, then = problem.gradient(state.before, batch, tick.key)
        v = optax.tree.add(optax.tree.sub(now, then), state.v)
        w = optax.tree.add_scale(state.w, -self.lr, v)
        return State(w, state.w, v), Info(loss, self.lr)

    def params(self, state: State) -> Params:
        return state.w
