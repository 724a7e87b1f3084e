"""Sharpness-aware minimization as it was published: around momentum. `regularizer=sam` fits any optimizer."""

from dataclasses import replace
from typing import Any, Self

from learnlab.errors import Refusal
from learnlab.interfaces import Budget, Info, Problem, Schedule, Tick
from learnlab.optimizers.adapter import AdapterState
from learnlab.optimizers.first_order.sgd import Momentum
from learnlab.regularizers import sam
from learnlab.settings import NonNegative


class Sam(Momentum, inherits=True):
    rho: NonNegative

    def prepare(self, problem: Problem, budget: Budget, schedule: Schedule) -> Self:
        if any(isinstance(regularizer, sam.Sam) for regularizer in problem.regularizers):
            raise Refusal("optimizer=sam is momentum with regularizer=sam. Leave one of them out.")
        return super().prepare(problem, budget, schedule)

    def step(
        self, problem: Problem, state: AdapterState, batch: Any, tick: Tick
    ) -> tuple[AdapterState, Info]:
        aware = replace(problem, regularizers=(*problem.regularizers, sam.Sam(rho=self.rho)))
        return super().step(aware, state, batch, tick)
