"""The contract of a step-size schedule."""

from abc import ABC, abstractmethod
from typing import Self

from jax import Array

from learnlab.contracts.declarations import Declaring
from learnlab.contracts.problem import Facts, Problem, known
from learnlab.contracts.types import Budget, Scalar


class Schedule(Declaring, ABC):
    def prepare(self, problem: Problem, budget: Budget) -> Self:
        """Replace `auto` settings by numbers, or refuse."""
        return self

    @abstractmethod
    def __call__(self, lr: Scalar, step: Array) -> Scalar:
        """The step size at `step`, which counts from 0."""

    def safe_rate(self, facts: Facts) -> float:
        """What `optimizer.lr=auto` means under this schedule."""
        return 1 / known(facts.smoothness, "optimizer.lr", "smoothness L")
