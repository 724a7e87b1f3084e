"""What PGD and AutoAttack share: a split's examples as rows, attacked a block at a time in several runs."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array

from learnlab.analysis.subject import Subject
from learnlab.attacks.search import Aim
from learnlab.attacks.threat import Norm, Threat, is_boxed
from learnlab.data.dataset import Split
from learnlab.engine.device import computing_in, is_cpu
from learnlab.engine.profile import profile
from learnlab.workloads.predictor import Predictor
from learnlab.workloads.risk import risk_of

T = TypeVar("T")

BLOCKS_IN_FLIGHT = 2  # one alone leaves cores idle between its matrix multiplications


class Worst:
    """Each example's point of least margin in the runs so far."""

    def __init__(self, x: np.ndarray) -> None:
        self.x, self._margin = x, np.full(len(x), np.inf)

    def alive(self) -> np.ndarray:
        """The places of the examples that no run has misclassified."""
        return np.flatnonzero(self._margin >= 0)

    def keep(self, places: np.ndarray, x: Any, margin: Any) -> None:
        lower = margin < self._margin[places]
        self.x[places[lower]], self._margin[places[lower]] = x[lower], margin[lower]


class IterativeAttacker:
    def __init__(self, subject: Subject, split: Split, norm: Norm, block: int) -> None:
        # As rows: the steps' elementwise work is slow on an array whose last axis is one channel.
        self.x, self.y = split.x.reshape(len(split.y), -1), split.y
        self.schema, self.dtype, self._precision = subject.schema, subject.dtype, subject.predictor.precision
        self._norm, self._block = norm, min(block, len(split.y))
        self._wrong = split.y[:, None] != np.arange(self.schema.outputs)
        self._ranking = np.where(self._wrong, -subject.scores(split), np.inf).argsort(axis=1, kind="stable")
        # On the CPU, XLA runs a convolution's gradient several times slower inside a loop than outside.
        trial = subject.job.trial
        self.stepwise = is_cpu() and bool(risk_of(trial.problem)) and profile(trial.signature).slow_in_loops

    def threat(self, eps: Array) -> Threat:
        return Threat(self._norm, eps, is_boxed(self.schema))

    def as_inputs(self, x: Any) -> Any:
        return x.reshape(-1, *self.schema.shape)

    def model(self, predictor: Predictor) -> Callable[[Array], Array]:
        return lambda x: predictor(self.as_inputs(x))

    def on_device(self, eps: float, rows: np.ndarray, rank: int | None, soft: bool) -> Any:
        """A block's eps, inputs, labels and aim: at the wrong class of this rank, or else at them all."""
        rivals = self._wrong[rows]
        if rank is not None:
            rivals = self._ranking[rows, rank, None] == np.arange(self.schema.outputs)
        return jax.device_put((self.dtype.type(eps), self.x[rows], self.y[rows], Aim(rivals, np.array(soft))))

    def in_blocks(self, function: Callable[[np.ndarray], T], rows: np.ndarray) -> T:
        """Gather its results on the host. The blocks are all of one size, so that nothing compiles again."""

        def one(first: int) -> Any:
            with computing_in(self._precision):  # each thread has settings of its own
                return jax.device_get(function(np.resize(rows[first : first + self._block], self._block)))

        with ThreadPoolExecutor(BLOCKS_IN_FLIGHT) as pool:
            parts = list(pool.map(one, range(0, len(rows), self._block)))
        return jax.tree.map(lambda *blocks: np.concatenate(blocks)[: len(rows)], *parts)
