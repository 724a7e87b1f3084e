"""The base of methods whose `lr` may be left to the problem's constants."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, Self

from learnlab.interfaces import Budget, Optimizer, Schedule
from learnlab.interfaces.optimizer import P
from learnlab.settings import PositiveOrAuto


class AutoRate(Optimizer[P]):
    # Whether a step is `lr` times the gradient, and so is stable only below the inverse of the curvature.
    follows_gradient: ClassVar[bool] = False

    lr: PositiveOrAuto

    def stable_at(self, curvature: Callable[[], float]) -> Self:
        """Half of 1/L leaves room for the noise, and for a network's curvature to grow."""
        if not self.follows_gradient or not 0.5 < self.lr * (found := curvature()) < math.inf:
            return self
        return replace(self, lr=float(f"{0.5 / found:.2g}"))  # rounded, so that any device finds the same

    def prepare(self, problem: P, budget: Budget, schedule: Schedule) -> Self:
        return replace(self, lr=schedule.safe_rate(problem.facts)) if self.lr == "auto" else self
