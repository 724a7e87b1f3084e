"""SAG (Le Roux, Schmidt and Bach): SAGA's table, stepping along its new mean.

    v = mean(T) + (b/n) mean_B (g_i(w) - T_i) + lam w;      w <- w - lr v;      T_i <- g_i(w)

v is biased. Batches must be drawn independently: with shuffled epochs SAG can diverge. The automatic step
is scikit-learn's, 16 times the one that has a proof. One gradient per step.
"""

from typing import Literal, Self

from learnlab.interfaces import Budget, Scalar, Schedule, State
from learnlab.optimizers.finite_sum.base import Constants
from learnlab.optimizers.finite_sum.saga import LazySaga, Saga
from learnlab.optimizers.sparse.lazy import can_be_lazy
from learnlab.workloads.risk import EmpiricalRisk


class Sag(Saga):
    proximal = False  # it has no proof of convergence under an l1 penalty

    sampling: Literal["independent"]

    def prepare(self, problem: EmpiricalRisk, budget: Budget, schedule: Schedule) -> Self:
        method = super().prepare(problem, budget, schedule)
        is_lazy = type(self) is Sag and budget.batch_size and can_be_lazy(problem, method.lr)
        return method.recast(LazySag) if is_lazy else method

    def safe_rate(self, constants: Constants, lam: float) -> float:
        return 1 / (constants.example_smoothness + lam)

    def correction_weight(self, problem: EmpiricalRisk) -> float:
        return self.share(problem)

    def variance(self, problem: EmpiricalRisk, state: State, batch_size: int | None) -> Scalar:
        """The mean squared error, which holds the bias too."""
        spread, squared_mean = self._moments(problem, state, batch_size)
        share = self.share(problem)
        return share**2 * spread + (1 - share) ** 2 * squared_mean


class LazySag(LazySaga, Sag):
    """The same steps on a sparse linear model, each at the cost of its rows' entries."""

    proximal = False
