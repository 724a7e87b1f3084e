"""Dual-free SDCA (Shalev-Shwartz). Each term keeps a vector alpha_i, and w = mean(alpha) / lam throughout.

    v_i = g_i(w) + alpha_i;      alpha_i <- alpha_i - beta v_i;      w <- w - lr mean_B v_i

with beta = lr lam n / b, which must not exceed 1. The lecture starts from zero; we start every alpha_i at
lam w_0, which keeps the invariant for a network's random w_0. It needs lam > 0. One gradient a step.
"""

from typing import NamedTuple, Self

import optax

from learnlab.errors import Refusal
from learnlab.interfaces import Batch, Budget, Info, Params
from learnlab.optimizers.finite_sum.base import Constants, Ridge
from learnlab.optimizers.finite_sum.tables import GradientTable, Tabled
from learnlab.problems.needs import POSITIVE_L2
from learnlab.problems.risk import EmpiricalRisk


class SdcaState(NamedTuple):
    w: Params
    alpha: GradientTable


class Sdca(Tabled):
    requires = (POSITIVE_L2,)

    def safe_rate(self, constants: Constants, lam: float) -> float:
        return 1 / (constants.batch_smoothness + lam * constants.batches)

    def configured(self, problem: EmpiricalRisk, budget: Budget, lam: float) -> Self:
        method = super().configured(problem, budget, lam)
        limit = method.share(problem) / lam
        if method.lr > limit * (1 + 1e-12):
            raise Refusal(
                f"optimizer.lr={method.lr:g} makes SDCA's beta = lr * l2 * n / batch size exceed 1. "
                f"Lower it to {limit:.3g} or less, or raise train.batch_size."
            )
        return method

    def start(self, problem: EmpiricalRisk, params: Params) -> SdcaState:
        return SdcaState(params, self.table(problem, optax.tree.scale(problem.l2, params)))

    def move(
        self, problem: EmpiricalRisk, ridge: Ridge, state: SdcaState, batch: Batch
    ) -> tuple[SdcaState, Info]:
        visit = self.visit(problem, state.alpha, state.w, batch)
        v = optax.tree.add(visit.fresh, visit.stored)
        beta = self.lr * ridge.weight / self.share(problem)
        alpha = visit.store(optax.tree.add_scale(visit.stored, -beta, v))
        return SdcaState(optax.tree.add_scale(state.w, -self.lr, visit.mean(v)), alpha), Info(
            visit.loss, self.lr
        )

    def correction(self, problem: EmpiricalRisk, state: SdcaState, batch: Batch) -> Params:
        visit = self.visit(problem, state.alpha, state.w, batch)
        return visit.mean(optax.tree.add(visit.fresh, visit.stored))
