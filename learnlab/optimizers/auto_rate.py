"""The base of methods whose `lr` may be left to the problem's constants."""

from dataclasses import replace
from typing import Self

from learnlab.interfaces import Budget, Optimizer, Problem, Schedule
from learnlab.settings import PositiveOrAuto


class AutoRate(Optimizer):
    lr: PositiveOrAuto

    def prepare(self, problem: Problem, budget: Budget, schedule: Schedule) -> Self:
        return replace(self, lr=schedule.safe_rate(problem.facts)) if self.lr == "auto" else self
