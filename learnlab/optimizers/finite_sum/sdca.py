"""Dual-free SDCA (Shalev-Shwartz). Each term keeps a vector alpha_i, and w = mean(alpha) / lam throughout.

    v_i = g_i(w) + alpha_i;      alpha_i <- alpha_i - beta v_i;      w <- w - lr mean_B v_i

with beta = lr lam n / b, which must not exceed 1. The lecture starts from zero; we start every alpha_i at
lam w_0, which keeps the invariant for a network's random w_0. It needs lam > 0. One gradient a step.

Under an l1 penalty, the model is that w shrunk by l1 / lam. On sparse rows, v_i has only the entries of row
i.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
import optax
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Batch, Budget, Info, Params, Scalar
from learnlab.optimizers.finite_sum.base import Constants, Ridge
from learnlab.optimizers.finite_sum.tables import GradientTable, Tabled
from learnlab.optimizers.proximal import shrunk
from learnlab.optimizers.sparse.rows import Rows, has_sparse_steps
from learnlab.problems.needs import POSITIVE_L2
from learnlab.problems.risk import EmpiricalRisk


class SdcaState(NamedTuple):
    w: Params
    alpha: GradientTable
    threshold: Array | None = None  # l1 / lam


class Sdca(Tabled):
    requires = (POSITIVE_L2,)
    proximal = True

    def safe_rate(self, constants: Constants, lam: float) -> float:
        return 1 / (constants.batch_smoothness + lam * constants.batches)

    def configured(self, problem: EmpiricalRisk, budget: Budget, lam: float) -> Self:
        method = super().configured(problem, budget, lam)
        limit = method.share(problem) / lam / (1 if method._weights is None else method._weights.max())
        if method.lr > limit * (1 + 1e-12):
            raise Refusal(
                f"optimizer.lr={method.lr:g} makes SDCA's beta = lr * l2 * n / batch size exceed 1. "
                f"Lower it to {limit:.3g} or less, or raise train.batch_size."
            )
        return method

    def start(self, problem: EmpiricalRisk, params: Params) -> SdcaState:
        alpha, dtype = self.table(problem, optax.tree.scale(problem.l2, params)), optax.tree.dtype(params)
        return SdcaState(
            params, alpha, jnp.asarray(problem.l1 / problem.l2, dtype) if problem.has_l1 else None
        )

    def move(
        self, problem: EmpiricalRisk, ridge: Ridge, state: SdcaState, batch: Batch
    ) -> tuple[SdcaState, Info]:
        beta = self.lr * ridge.weight / self.share(problem)
        if has_sparse_steps(problem):
            return self._sparse_move(Rows(problem, batch), beta, state, batch)
        visit = self.visit(problem, state.alpha, self.params(state), batch)
        v = self.weighted(batch, optax.tree.add(visit.fresh, visit.stored))
        alpha = visit.store(optax.tree.add_scale(visit.stored, -beta, v))
        w = optax.tree.add_scale(state.w, -self.lr, visit.mean(v))
        return state._replace(w=w, alpha=alpha), Info(visit.loss, self.lr)

    def params(self, state: SdcaState) -> Params:
        return state.w if state.threshold is None else shrunk(state.w, state.threshold)

    def correction(self, problem: EmpiricalRisk, state: SdcaState, batch: Batch) -> Params:
        visit = self.visit(problem, state.alpha, self.params(state), batch)
        return visit.mean(optax.tree.add(visit.fresh, visit.stored))

    def _sparse_move(
        self, rows: Rows, beta: Scalar, state: SdcaState, batch: Batch
    ) -> tuple[SdcaState, Info]:
        layer, (stored, store) = state.w["output"], state.alpha.read(batch.rows)
        loss, fresh = rows.residuals(rows.scores(layer, lambda w: self.params(state._replace(w=w))))
        v = self.weighted(batch, fresh + stored)
        w = {"output": rows.added(layer, -self.lr * v / len(v))}
        return state._replace(w=w, alpha=store(stored - beta * v)), Info(loss, self.lr)
