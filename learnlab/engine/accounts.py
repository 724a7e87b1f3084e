"""What a group of trials has spent: steps, gradient evaluations and seconds."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from learnlab.engine.arrays import on_host
from learnlab.interfaces import Problem


class Position(NamedTuple):
    """How far a trial has come. With its state, it is all that resuming needs."""

    step: int
    grad_evals: int
    step_size: float
    seconds: dict[str, float]


class Accounts:
    """The trials share their step and their seconds."""

    def __init__(self, width: int, problem: Problem) -> None:
        self._problem = problem
        self.step = 0
        self.seconds = {"compile": 0.0, "train": 0.0, "eval": 0.0}
        self.step_size = np.zeros(width)
        self._grad_evals = np.zeros(width, np.int64)

    def restore(self, positions: Sequence[Position]) -> None:
        for name, spent in positions[0].seconds.items():
            self.seconds[name] = self.seconds.get(name, 0.0) + spent
        self._grad_evals[:] = [position.grad_evals for position in positions]
        self.step_size[:] = [position.step_size for position in positions]

    def position(self, slot: int) -> Position:
        return Position(
            self.step, int(self._grad_evals[slot]), float(self.step_size[slot]), dict(self.seconds)
        )

    def charge(self, gradients: jax.Array, batch_size: int | None) -> None:
        """Count each trial's gradients of a batch of this size, or of the whole split for None."""
        each = (batch_size or self._problem.size or 1) * self._problem.gradient_cost
        self._grad_evals += np.rint(on_host(gradients).astype(np.float64) * each).astype(np.int64)

    @contextlib.contextmanager
    def timing(self, name: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - began
