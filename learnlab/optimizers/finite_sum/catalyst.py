"""Catalyst (Lin, Mairal and Harchaoui): Nesterov's extrapolation around a variance-reduced method.

Each round runs the inner method for one epoch on P(w) + (kappa/2) |w - y|^2, ending at x. Then

    y' = x + beta (x - x_before);      w <- x + kappa / (kappa + lam) (y' - y)

with beta = (1 - sqrt(q)) / (1 + sqrt(q)) and q = lam / (lam + kappa). The inner table carries over, and
that new w keeps SDCA's invariant. One epoch a round is the authors' practical rule; their proof asks
for a certified accuracy in each round. To keep that rule stable, beta is 0 after a round that moved against
its own progress, (y - x).(x - x_before) > 0: O'Donoghue and Candes's restart.
It pays when L / lam is well above n, and needs lam > 0.
"""

from dataclasses import replace
from typing import Any, Literal, NamedTuple, Self

import jax
import numpy as np
import optax
from jax import Array

from learnlab.interfaces import Batch, Budget, Info, Optimizer, Params, Scalar, Schedule, State, Tick
from learnlab.interfaces.optimizer import HostSteps
from learnlab.optimizers.finite_sum.base import UNUSED_SAMPLING, Ridge, Sampling, constants
from learnlab.optimizers.finite_sum.sag import Sag
from learnlab.optimizers.finite_sum.saga import Saga
from learnlab.optimizers.finite_sum.sdca import Sdca
from learnlab.optimizers.finite_sum.svrg import Svrg
from learnlab.settings import NonNegativeOrAuto, PositiveOrAuto, construct
from learnlab.workloads.needs import FINITE_SUM, POSITIVE_L2
from learnlab.workloads.risk import EmpiricalRisk

# Each inner method, and the multiple of the usual kappa that it gets. A table of past gradients lags behind
# the extrapolated point, and SAG and SAGA oscillate unless the rounds are made easier.
_INNER: dict[str, tuple[Any, int]] = {
    "sdca": (Sdca, 1),
    "svrg": (Svrg, 1),
    "sag": (Sag, 4),
    "saga": (Saga, 2),
}


class CatalystState(NamedTuple):
    inner: State
    x: Params  # where the previous round ended
    y: Params


class Catalyst(Optimizer[EmpiricalRisk], inherits=True):
    requires = (*FINITE_SUM, POSITIVE_L2)
    unused_settings = (UNUSED_SAMPLING,)

    inner: Literal["sdca", "svrg", "sag", "saga"]
    lr: PositiveOrAuto
    kappa: NonNegativeOrAuto
    sampling: Sampling
    _method: Any = None

    def prepare(self, problem: EmpiricalRisk, budget: Budget, schedule: Schedule) -> Self:
        lam, kappa = float(problem.l2), self.kappa
        settings = {"lr": self.lr, "sampling": self.sampling, "log_variance": False}
        cls, margin = _INNER[self.inner]
        method = construct(cls, settings, "optimizer")
        if kappa == "auto":  # the least at which one epoch of the inner method makes real progress
            found = constants(problem, budget, "optimizer.kappa")
            kappa = max(0.0, margin / (method.safe_rate(found, 0.0) * found.batches) - lam)
        method = method.configured(problem, budget, lam + kappa)
        return replace(self, lr=method.lr, kappa=kappa, _method=method)

    def uses_spectrum(self, budget: Budget) -> bool:
        return budget.batch_size != 1

    def init(self, problem: EmpiricalRisk, params: Params, key: Array) -> CatalystState:
        return CatalystState(self._method.init(problem, params, key), params, params)

    def step(
        self, problem: EmpiricalRisk, state: CatalystState, batch: Batch, tick: Tick
    ) -> tuple[CatalystState, Info]:
        weight = problem.l2 + self.kappa
        ridge = Ridge(weight, optax.tree.scale(self.kappa / weight, state.y))
        inner, info = self._method.move(problem, ridge, state.inner, batch)
        return state._replace(inner=inner), info

    def host_steps(self, problem: EmpiricalRisk) -> HostSteps | None:
        if type(self) is not Catalyst or self.inner != "sdca":
            return None
        if (inner_steps := self._method.host_steps(problem, problem.l2 + self.kappa)) is None:
            return None

        def take(state: CatalystState, rows: np.ndarray) -> tuple[CatalystState, Info]:
            inner, info = inner_steps(state.inner, rows)
            return state._replace(inner=inner), info

        return take

    def period(self, budget: Budget) -> int:
        return budget.steps_per_epoch

    def refresh(
        self, problem: EmpiricalRisk, state: CatalystState, key: Array
    ) -> tuple[CatalystState, Scalar]:
        q = problem.l2 / (problem.l2 + self.kappa)
        x = state.inner.w
        is_uphill = optax.tree.vdot(optax.tree.sub(state.y, x), optax.tree.sub(x, state.x)) > 0
        beta = ~is_uphill * (1 - q**0.5) / (1 + q**0.5)
        y = jax.tree.map(lambda now, before: now + beta * (now - before), x, state.x)
        w = optax.tree.add_scale(x, 1 - q, optax.tree.sub(y, state.y))
        inner, cost = self._method.refresh(problem, state.inner._replace(w=w), key)
        return CatalystState(inner, x, y), cost

    def params(self, state: CatalystState) -> Params:
        return state.inner.w

    def draw(self, rng: np.random.RandomState, size: int, batch_size: int) -> np.ndarray:
        return self._method.draw(rng, size, batch_size)
