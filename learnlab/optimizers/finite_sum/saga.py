"""SAGA (Defazio, Bach and Lacoste-Julien). Each term keeps its latest gradient T_i, from zero.

    v = mean(T) + mean_B (g_i(w) - T_i) + lam w;      w <- w - lr v;      T_i <- g_i(w)

v is unbiased. The automatic step is that of Gazagnadou, Gower and Salmon. One gradient per step.
Under an l1 penalty, each step ends by shrinking w by lr l1.
"""

from typing import Any, NamedTuple

import optax
from jax import Array

from learnlab.interfaces import Batch, Info, Params, Tick
from learnlab.optimizers.finite_sum.base import Constants, Ridge
from learnlab.optimizers.finite_sum.tables import GradientTable, Tabled
from learnlab.optimizers.proximal import after_l1
from learnlab.optimizers.sparse.lazy import Drifting
from learnlab.optimizers.sparse.rows import Rows
from learnlab.workloads.risk import EmpiricalRisk


class SagaState(NamedTuple):
    w: Params
    table: GradientTable
    average: Params  # mean(T)


class Saga(Tabled, inherits=True):
    proximal = True

    def lazy_form(self) -> type[Any] | None:
        return LazySaga if type(self) is Saga else None

    def safe_rate(self, constants: Constants, lam: float) -> float:
        smoothness, example, q, batches = constants
        return 1 / (4 * max(smoothness + lam, q * (example + lam) + lam * batches / 4))

    def correction_weight(self, problem: EmpiricalRisk) -> float:
        return 1.0

    def init(self, problem: EmpiricalRisk, params: Params, key: Array) -> SagaState:
        zeros = optax.tree.zeros_like(params)
        return SagaState(params, self.table(problem, zeros), zeros)

    def move(
        self, problem: EmpiricalRisk, ridge: Ridge, state: SagaState, batch: Batch
    ) -> tuple[SagaState, Info]:
        visit = self.visit(problem, state.table, state.w, batch)
        change = visit.mean(optax.tree.sub(visit.fresh, visit.stored))
        v = optax.tree.add(state.average, ridge.gradient(state.w))
        v = optax.tree.add_scale(v, self.correction_weight(problem), self.weighted(batch, change))
        average = optax.tree.add_scale(state.average, self.share(problem), change)
        w = after_l1(problem, optax.tree.add_scale(state.w, -self.lr, v), self.lr)
        return SagaState(w, visit.store(visit.fresh), average), Info(visit.loss, self.lr)

    def correction(self, problem: EmpiricalRisk, state: SagaState, batch: Batch) -> Params:
        visit = self.visit(problem, state.table, state.w, batch)
        return visit.mean(optax.tree.sub(visit.fresh, visit.stored))


class LazySagaState(NamedTuple):
    weights: Drifting  # with mean(T)
    table: GradientTable


class LazySaga(Saga, inherits=True):
    """The same steps on a sparse linear model, each at the cost of its rows' entries."""

    def init(self, problem: EmpiricalRisk, params: Params, key: Array) -> Any:
        w, table, average = super().init(problem, params, key)
        return LazySagaState(Drifting.of(problem, self.lr, w, average), table)

    def step(
        self, problem: EmpiricalRisk, state: LazySagaState, batch: Batch, tick: Tick
    ) -> tuple[LazySagaState, Info]:
        rows, (stored, store) = Rows(problem, batch), state.table.read(batch.rows)
        weights, scores = state.weights.read(rows)
        loss, fresh = rows.residuals(scores)
        change = (fresh - stored) / len(fresh)
        direction = self.correction_weight(problem) * self.weighted(batch, change)
        weights = weights.stepped(rows, direction, self.share(problem) * change)
        return LazySagaState(weights, store(fresh)), Info(loss, self.lr)

    def params(self, state: LazySagaState) -> Params:
        return state.weights.weights()

    def correction(self, problem: EmpiricalRisk, state: Any, batch: Batch) -> Params:
        return super().correction(problem, SagaState(self.params(state), state.table, None), batch)
