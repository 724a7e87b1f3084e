"""SAGA (Defazio, Bach and Lacoste-Julien). Each term keeps its latest gradient T_i, from zero.

    v = mean(T) + mean_B (g_i(w) - T_i) + lam w;      w <- w - lr v;      T_i <- g_i(w)

v is unbiased. The automatic step is that of Gazagnadou, Gower and Salmon. One gradient a step.
"""

from typing import NamedTuple

import optax

from learnlab.interfaces import Batch, Info, Params
from learnlab.optimizers.finite_sum.base import Constants, Ridge
from learnlab.optimizers.finite_sum.tables import GradientTable, Tabled
from learnlab.problems.risk import EmpiricalRisk


class SagaState(NamedTuple):
    w: Params
    table: GradientTable
    average: Params  # mean(T)


class Saga(Tabled):
    def safe_rate(self, constants: Constants, lam: float) -> float:
        smoothness, example, q, batches = constants
        return 1 / (4 * max(smoothness + lam, q * (example + lam) + lam * batches / 4))

    def correction_weight(self, problem: EmpiricalRisk) -> float:
        return 1.0

    def start(self, problem: EmpiricalRisk, params: Params) -> SagaState:
        zeros = optax.tree.zeros_like(params)
        return SagaState(params, self.table(problem, zeros), zeros)

    def move(
        self, problem: EmpiricalRisk, ridge: Ridge, state: SagaState, batch: Batch
    ) -> tuple[SagaState, Info]:
        visit = self.visit(problem, state.table, state.w, batch)
        change = visit.mean(optax.tree.sub(visit.fresh, visit.stored))
        v = optax.tree.add(state.average, ridge.gradient(state.w))
        v = optax.tree.add_scale(v, self.correction_weight(problem), change)
        average = optax.tree.add_scale(state.average, self.share(problem), change)
        w = optax.tree.add_scale(state.w, -self.lr, v)
        return SagaState(w, visit.store(visit.fresh), average), Info(visit.loss, self.lr)

    def correction(self, problem: EmpiricalRisk, state: SagaState, batch: Batch) -> Params:
        visit = self.visit(problem, state.table, state.w, batch)
        return visit.mean(optax.tree.sub(visit.fresh, visit.stored))
