"""SVRG (Johnson and Zhang). Every n/b steps the snapshot s is reset to w, and its full gradient is taken.

    v = mean_B (g_i(w) - g_i(s)) + mean_all g_i(s) + lam w;      w <- w - lr v

Two gradients a step and one pass a snapshot, so three epochs a round. It keeps no table.
"""

from typing import NamedTuple

import jax
import optax
from jax import Array

from learnlab.interfaces import Batch, Budget, Info, Params, Scalar
from learnlab.optimizers.finite_sum.base import Constants, Ridge, VarianceReduced, summed_loss
from learnlab.problems.blocks import over_blocks
from learnlab.problems.risk import EmpiricalRisk


class SvrgState(NamedTuple):
    w: Params
    snapshot: Params
    average: Params  # the mean loss's gradient at the snapshot


class Svrg(VarianceReduced):
    def safe_rate(self, constants: Constants, lam: float) -> float:
        return 1 / (6 * (constants.batch_smoothness + lam))

    def start(self, problem: EmpiricalRisk, params: Params) -> SvrgState:
        return SvrgState(params, params, optax.tree.zeros_like(params))

    def period(self, budget: Budget) -> int:
        return budget.steps_per_epoch

    def refresh(self, problem: EmpiricalRisk, state: SvrgState, key: Array) -> tuple[SvrgState, Scalar]:
        def term(rows: Array) -> tuple[Params, None]:
            return _gradient(problem, state.w, problem.batch(rows), problem.size), None

        average, _ = over_blocks(term, problem.size, start=optax.tree.zeros_like(state.w))
        return SvrgState(state.w, state.w, average), 1.0

    def move(
        self, problem: EmpiricalRisk, ridge: Ridge, state: SvrgState, batch: Batch
    ) -> tuple[SvrgState, Info]:
        loss = problem.criterion(problem.scores(state.w, batch.x), batch.y).mean()
        v = optax.tree.add(self.correction(problem, state, batch), state.average, ridge.gradient(state.w))
        return state._replace(w=optax.tree.add_scale(state.w, -self.lr, v)), Info(loss, self.lr, gradients=2)

    def correction(self, problem: EmpiricalRisk, state: SvrgState, batch: Batch) -> Params:
        now, then = (_gradient(problem, at, batch, len(batch.y)) for at in (state.w, state.snapshot))
        return optax.tree.sub(now, then)


def _gradient(problem: EmpiricalRisk, w: Params, batch: Batch, count: int) -> Params:
    """Of the batch's summed loss over `count`."""
    return jax.grad(lambda w: summed_loss(problem, w, batch) / count)(w)
