"""FISTA (Beck and Teboulle): Nesterov's method with the proximal map of an l1 penalty. From y = x and t = 1:

    x' = shrink(y - lr * gradient at y, lr * l1);    t' = (1 + sqrt(1 + 4 t^2)) / 2
    y <- x' + (t - 1) / t' (x' - x)

The gradient is that of all but the l1 penalty, and lr is at most 1/L. With `restart`, t goes back to 1 after
a step against the momentum, (y - x').(x' - x) > 0, as O'Donoghue and Candes propose. One full gradient a
step.
"""

from typing import NamedTuple

import jax.numpy as jnp
import optax
from jax import Array

from learnlab.interfaces import Batch, Info, Metrics, Params, Tick
from learnlab.optimizers.auto_rate import AutoRate
from learnlab.optimizers.proximal import after_l1, l1_columns
from learnlab.workloads.needs import FIXED_LOSSES, FULL_BATCH, ONLY_L1_AND_L2
from learnlab.workloads.risk import EmpiricalRisk


class FistaState(NamedTuple):
    x: Params
    y: Params
    t: Array


class Fista(AutoRate[EmpiricalRisk], inherits=True):
    scaled_by = "nobody"
    requires = (FIXED_LOSSES, ONLY_L1_AND_L2, FULL_BATCH)
    proximal = True

    restart: bool

    def init(self, problem: EmpiricalRisk, params: Params, key: Array) -> FistaState:
        return FistaState(params, params, 1 + optax.tree.sum(optax.tree.zeros_like(params)))

    def step(
        self, problem: EmpiricalRisk, state: FistaState, batch: Batch, tick: Tick
    ) -> tuple[FistaState, Info]:
        loss, gradient = problem.without_l1().gradient(state.y, batch, tick.key)
        x = after_l1(problem, optax.tree.add_scale(state.y, -self.lr, gradient), self.lr)
        moved, t = optax.tree.sub(x, state.x), state.t
        if self.restart:
            t = jnp.where(optax.tree.vdot(optax.tree.sub(state.y, x), moved) > 0, 1, t)
        later = (1 + jnp.sqrt(1 + 4 * t**2)) / 2
        return FistaState(x, optax.tree.add_scale(x, (t - 1) / later, moved), later), Info(loss, self.lr)

    def params(self, state: FistaState) -> Params:
        return state.x

    def measure(self, problem: EmpiricalRisk, state: FistaState) -> Metrics:
        return l1_columns(problem, state.x)
