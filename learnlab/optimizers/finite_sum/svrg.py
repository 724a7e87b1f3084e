"""SVRG (Johnson and Zhang). Every n/b steps the snapshot s is reset to w, and its full gradient is taken.

    v = mean_B (g_i(w) - g_i(s)) + mean_all g_i(s) + lam w;      w <- w - lr v

Two gradients per step and one pass per snapshot, so three epochs per round. It keeps no table.
Under an l1 penalty, each step ends by shrinking w by lr l1 (Xiao and Zhang).
"""

from typing import Any, NamedTuple

import jax
import optax
from jax import Array

from learnlab.interfaces import Batch, Budget, Info, Params, Scalar, Tick
from learnlab.interfaces.passes import discounted
from learnlab.optimizers.finite_sum.base import Constants, Ridge, VarianceReduced
from learnlab.optimizers.proximal import after_l1, mean_loss_and_gradient, summed_loss
from learnlab.optimizers.sparse.lazy import Drifting
from learnlab.optimizers.sparse.rows import Rows
from learnlab.workloads.risk import EmpiricalRisk


class SvrgState(NamedTuple):
    w: Params
    snapshot: Params
    average: Params  # the mean loss's gradient at the snapshot


class Svrg(VarianceReduced, inherits=True):
    proximal = True

    def lazy_form(self) -> type[Any] | None:
        return LazySvrg if type(self) is Svrg else None

    def safe_rate(self, constants: Constants, lam: float) -> float:
        return 1 / (6 * (constants.batch_smoothness + lam))

    def init(self, problem: EmpiricalRisk, params: Params, key: Array) -> SvrgState:
        return SvrgState(params, params, optax.tree.zeros_like(params))

    def period(self, budget: Budget) -> int:
        return budget.steps_per_epoch

    def refresh(self, problem: EmpiricalRisk, state: SvrgState, key: Array) -> tuple[SvrgState, Scalar]:
        return SvrgState(state.w, state.w, mean_loss_and_gradient(problem, state.w)[1]), 0.0

    def move(
        self, problem: EmpiricalRisk, ridge: Ridge, state: SvrgState, batch: Batch
    ) -> tuple[SvrgState, Info]:
        with discounted(0):  # the compiler shares this pass with the gradient's
            loss = problem.criterion(problem.scores(state.w, batch.x), batch.y).mean()
        correction = self.weighted(batch, self.correction(problem, state, batch))
        v = optax.tree.add(correction, state.average, ridge.gradient(state.w))
        w = after_l1(problem, optax.tree.add_scale(state.w, -self.lr, v), self.lr)
        return state._replace(w=w), Info(loss, self.lr)

    def correction(self, problem: EmpiricalRisk, state: SvrgState, batch: Batch) -> Params:
        gradient = jax.grad(lambda w: summed_loss(problem, w, batch) / len(batch.y))
        return optax.tree.sub(gradient(state.w), gradient(state.snapshot))


class LazySvrgState(NamedTuple):
    weights: Drifting  # with the mean loss's gradient at the snapshot
    snapshot: Params


class LazySvrg(Svrg, inherits=True):
    """The same steps on a sparse linear model, each at the cost of its rows' entries."""

    def init(self, problem: EmpiricalRisk, params: Params, key: Array) -> Any:
        return LazySvrgState(Drifting.of(problem, self.lr, params, optax.tree.zeros_like(params)), params)

    def refresh(self, problem: EmpiricalRisk, state: Any, key: Array) -> tuple[Any, Scalar]:
        w = self.params(state)
        return LazySvrgState(Drifting.of(problem, self.lr, w, mean_loss_and_gradient(problem, w)[1]), w), 0.0

    def step(
        self, problem: EmpiricalRisk, state: LazySvrgState, batch: Batch, tick: Tick
    ) -> tuple[LazySvrgState, Info]:
        rows = Rows(problem, batch)
        weights, scores = state.weights.read(rows)
        (loss, now), (_, then) = rows.residuals(scores), rows.residuals(rows.scores(state.snapshot["output"]))
        direction = self.weighted(batch, (now - then) / len(now))
        return state._replace(weights=weights.stepped(rows, direction, 0 * direction)), Info(loss, self.lr)

    def params(self, state: LazySvrgState) -> Params:
        return state.weights.weights()

    def correction(self, problem: EmpiricalRisk, state: Any, batch: Batch) -> Params:
        return super().correction(problem, SvrgState(self.params(state), state.snapshot, None), batch)
