"""SAG (Le Roux, Schmidt and Bach): SAGA's table, stepping along its new mean.

    v = mean(T) + (b/n) mean_B (g_i(w) - T_i) + lam w;      w <- w - lr v;      T_i <- g_i(w)

v is biased. Batches must be drawn independently: with shuffled epochs SAG can diverge. The automatic step
is scikit-learn's, 16 times the one that has a proof. One gradient per step.
"""

from typing import Any, Literal

from learnlab.interfaces import Scalar, State
from learnlab.optimizers.finite_sum.base import Constants
from learnlab.optimizers.finite_sum.saga import LazySaga, Saga
from learnlab.workloads.risk import EmpiricalRisk


class Sag(Saga):
    proximal = False  # it has no proof of convergence under an l1 penalty

    sampling: Literal["independent"]

    def lazy_form(self) -> type[Any] | None:
        return LazySag if type(self) is Sag else None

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
