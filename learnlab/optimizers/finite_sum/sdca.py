"""Dual-free SDCA (Shalev-Shwartz). Each term keeps a vector alpha_i, and w = mean(alpha) / lam throughout.

    v_i = g_i(w) + alpha_i;      alpha_i <- alpha_i - beta v_i;      w <- w - lr mean_B v_i

with beta = lr lam n / b, which must not exceed 1. The lecture starts from zero; we start every alpha_i at
lam w_0, which keeps the invariant for a network's random w_0. It needs lam > 0. One gradient per step.

Under an l1 penalty, the model is that w shrunk by l1 / lam. On sparse rows, v_i has only the entries of row
i.
"""

import importlib.util
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from learnlab.data.sparse import SEGMENT
from learnlab.errors import Refusal
from learnlab.interfaces import Batch, Budget, Info, Params, Scalar, storage_dtype
from learnlab.interfaces.optimizer import HostSteps
from learnlab.losses import Logistic, Squared
from learnlab.optimizers.finite_sum.base import Constants, Ridge
from learnlab.optimizers.finite_sum.tables import GradientTable, Tabled
from learnlab.optimizers.proximal import shrunk
from learnlab.optimizers.sparse.rows import Rows, has_sparse_steps
from learnlab.workloads.needs import POSITIVE_L2
from learnlab.workloads.risk import EmpiricalRisk


class SdcaState(NamedTuple):
    w: Params
    alpha: GradientTable
    threshold: Array | None = None  # l1 / lam


class Sdca(Tabled, inherits=True):
    scaled_by = "nobody"
    requires = (POSITIVE_L2,)
    proximal = True

    def safe_rate(self, constants: Constants, lam: float) -> float:
        return 1 / (constants.batch_smoothness + lam * constants.batches)

    def configured(self, problem: EmpiricalRisk, budget: Budget, lam: float) -> Self:
        method = super().configured(problem, budget, lam)
        limit = method.max_lr(problem, lam)
        if method.lr > limit * (1 + 1e-12):
            raise Refusal(
                f"optimizer.lr={method.lr:g} makes SDCA's beta = lr * l2 * n / batch size exceed 1. "
                f"Lower it to {limit:.3g} or less, or raise train.batch_size."
            )
        return method

    def max_lr(self, problem: EmpiricalRisk, lam: float | None = None) -> float:
        """That at which beta is 1."""
        heaviest = 1 if self._weights is None else self._weights.max()
        return float(self.share(problem) / (lam or problem.l2) / heaviest)

    def init(self, problem: EmpiricalRisk, params: Params, key: Array) -> SdcaState:
        alpha, dtype = self.table(problem, optax.tree.scale(problem.l2, params)), optax.tree.dtype(params)
        threshold = jnp.asarray(problem.l1 / problem.l2, dtype) if problem.has_l1 else None
        return SdcaState(params, alpha, threshold)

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

    def host_steps(self, problem: EmpiricalRisk, ridge_weight: float | None = None) -> HostSteps | None:
        """With the extra `fast`: one example per step of a sparse linear model, with one output."""
        is_plain = type(self) is Sdca and self._batch_size == problem.schema.outputs == 1
        is_known = has_sparse_steps(problem) and type(problem.criterion) in (Logistic, Squared)
        if not (is_plain and is_known and importlib.util.find_spec("numba")):
            return None
        from learnlab.optimizers.sparse.sdca_kernel import steps

        (x, y), dtype = problem.data.train, storage_dtype(problem.precision)
        entries = x.columns.ravel().view(np.uint32), x.values.ravel(), SEGMENT * x.starts
        data = *entries, y.astype(dtype), np.empty(0) if self._weights is None else self._weights
        beta = self.lr * (ridge_weight or problem.l2) / self.share(problem)
        kinds = type(problem.criterion) is Logistic, problem.data.normalizer.kind == "unit_norm"

        def take(state: SdcaState, rows: np.ndarray) -> tuple[SdcaState, Info]:
            layer, (alpha, term, held) = state.w["output"], state.alpha
            alpha[term] = held
            changed = layer["kernel"].ravel(), layer.get("bias", np.empty(0, dtype)), alpha.ravel()
            settings = float(self.lr), float(beta), float(state.threshold or 0), *kinds
            loss = steps(*data, rows.ravel(), *changed, settings)
            return state._replace(alpha=GradientTable(alpha, rows[-1], alpha[rows[-1]])), Info(loss, self.lr)

        # With no rows, so that it is compiled before the training is timed.
        steps(*data, np.empty(0, np.int32), *np.empty((3, 0), dtype), (0.0, 0.0, 0.0, *kinds))
        return take

    def _sparse_move(
        self, rows: Rows, beta: Scalar, state: SdcaState, batch: Batch
    ) -> tuple[SdcaState, Info]:
        layer, (stored, store) = state.w["output"], state.alpha.read(batch.rows)
        loss, fresh = rows.residuals(rows.scores(layer, lambda w: self.params(state._replace(w=w))))
        v = self.weighted(batch, fresh + stored)
        w = {"output": rows.added(layer, -self.lr * v / len(v))}
        return state._replace(w=w, alpha=store(stored - beta * v)), Info(loss, self.lr)
