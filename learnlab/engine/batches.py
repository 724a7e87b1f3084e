"""Which examples each step sees."""

import functools
from collections.abc import Sequence

import numpy as np

from learnlab.engine.trial import Trial
from learnlab.interfaces import Stream


class Batches:
    """An epoch's rows depend on the seed and the epoch's number alone, so resuming needs no saved state.

    They are drawn on the host: that is far quicker than a device's sort, and the same on every device.
    """

    def __init__(self, trials: Sequence[Trial]) -> None:
        self._lead = trials[0]
        self._seeds = [trial.parts.seed for trial in trials]
        self._optimizers = {trial.parts.seed: trial.parts.optimizer for trial in trials}
        self._epoch = functools.lru_cache(maxsize=len(self._optimizers))(self._draw)

    def rows(self, first: int, count: int, capacity: int) -> np.ndarray:
        """The rows of `count` steps from `first`, padded to shape (trials, capacity, batch size)."""
        budget = self._lead.budget
        rows = np.zeros((len(self._seeds), capacity, budget.batch_size or 0), np.int32)
        done = 0
        while done < count:
            epoch, offset = divmod(first + done, budget.steps_per_epoch)
            length = min(count - done, budget.steps_per_epoch - offset)
            for slot, seed in enumerate(self._seeds):
                rows[slot, done : done + length] = self._epoch(seed, epoch)[offset : offset + length]
            done += length
        return rows

    def _draw(self, seed: int, epoch: int) -> np.ndarray:
        rng = np.random.RandomState([seed, Stream.BATCHES, epoch])
        return self._optimizers[seed].draw(
            rng, self._lead.problem.size or 0, self._lead.budget.batch_size or 0
        )
