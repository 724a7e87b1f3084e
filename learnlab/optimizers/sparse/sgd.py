"""SGD on a sparse linear model: w <- (1 - lr l2) w - lr g, with the shrinking left until a weight is read.

lr may follow a schedule, so the clock adds up log(1 - lr l2). See lazy.py.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.interfaces import Batch, Info, Params, Tick
from learnlab.optimizers.auto_rate import AutoRate
from learnlab.optimizers.sparse.lazy import later, since, stamped, table_of
from learnlab.optimizers.sparse.rows import Layer, Rows
from learnlab.workloads.risk import EmpiricalRisk


class LazySgdState(NamedTuple):
    table: Layer
    clock: Array

    def weights(self, rows: Array) -> Array:
        return rows[..., :-2] * jnp.exp(since(self.clock, rows))


class LazySgd(AutoRate[EmpiricalRisk], inherits=True):
    scheduled = True
    follows_gradient = True

    def init(self, problem: EmpiricalRisk, params: Params, key: Array) -> LazySgdState:
        table = table_of(params)
        return LazySgdState(table, jnp.zeros(2, table["kernel"].dtype))

    def step(
        self, problem: EmpiricalRisk, state: LazySgdState, batch: Batch, tick: Tick
    ) -> tuple[LazySgdState, Info]:
        rows, lr = Rows(problem, batch), tick.step_size(self.lr)
        table = rows.changed(state.table, lambda own: stamped(state.clock, state.weights(own)))
        loss, residuals = rows.residuals(rows.scores(table, lambda own: own[..., :-2]))
        decay = lr * problem.l2
        factors = jnp.pad(-lr * residuals / (len(residuals) * (1 - decay)), ((0, 0), (0, 2)))
        return LazySgdState(rows.added(table, factors), later(state.clock, jnp.log1p(-decay))), Info(loss, lr)

    def params(self, state: LazySgdState) -> Params:
        return {"output": jax.tree.map(state.weights, state.table)}
