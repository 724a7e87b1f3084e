"""The contract of a monitor, which measures a run at each evaluation and changes nothing in it."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from jax import Array

from learnlab.interfaces.declarations import Declaring
from learnlab.interfaces.metric import Metric
from learnlab.interfaces.problem import Problem
from learnlab.interfaces.types import Budget, Metrics, Params, Scalar


class View(NamedTuple):
    """A run at one step, as a monitor sees it in compiled code."""

    problem: Problem  # with its true gradient, which it accumulates so that any batch fits in memory
    params: Params  # the optimizer's iterate
    sample: Any  # a batch of training examples, the same at every evaluation; None if there are no examples
    key: Array  # the same at every evaluation
    lr: Scalar | None  # optimizer.lr under the schedule
    stepped: Callable[[], Params]  # the iterate after one more step, on a batch from the sample
    initial: Callable[[], Params]  # the parameters that the run started from

    def gradient(self, params: Params) -> Params:
        """Of the objective on the sample."""
        return self.problem.gradient(params, self.sample, self.key)[1]


class Monitor(Declaring):
    """Overrides any of `measure`, `score` and `evaluate`."""

    metrics: ClassVar[tuple[Metric, ...]] = ()  # those of its columns by which runs may be ranked

    def sample_size(self) -> int | None:
        """The training examples that `measure` wants. None leaves it to the run."""
        return None

    def prepare(self, problem: Problem, budget: Budget) -> Self:
        """On the host, before compiling: replace `auto` settings by numbers, or refuse the problem."""
        return self

    def resolved(self) -> dict[str, Any]:
        """Once prepared: what it has decided, which the output shows."""
        return {}

    def measure(self, view: View) -> Metrics:
        """In compiled code: columns of metrics.csv. One named `a/b` is drawn in the panel of `a`."""
        return {}

    def score(self, scores: np.ndarray, y: np.ndarray) -> dict[str, float]:
        """On the host: metrics of a split's predictions, to be logged as `val_NAME` and `test_NAME`.

        `scores` has a row per example. `y` is encoded as in Batch.
        """
        return {}

    def evaluate(self, problem: Problem, params: Params, split: str) -> Metrics:
        """In compiled code: metrics of the trained model on the split `val` or `test`, logged likewise."""
        return {}

    def fills(self, slot: str) -> bool:
        return getattr(type(self), slot) is not getattr(Monitor, slot)
