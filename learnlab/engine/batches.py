"""Which examples each step sees."""

import numpy as np

from learnlab.engine.trial import Trial
from learnlab.interfaces import Stream


class Batches:
    """An epoch's rows depend on the seed and the epoch's number alone, so resuming needs no saved state.

    They are drawn on the host: that is far quicker than a device's sort, and the same on every device.
    """

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._epoch = -1
        self._rows = np.empty(0)

    def fill(self, out: np.ndarray, first: int) -> None:
        """Write the rows of steps `first`, `first + 1`, ... into `out`, of shape (steps, batch size)."""
        problem, optimizer, _, seed = self._trial.parts
        done = 0
        while done < len(out):
            epoch, offset = divmod(first + done, self._trial.budget.steps_per_epoch)
            if epoch != self._epoch:
                rng = np.random.RandomState([seed, Stream.BATCHES, epoch])
                self._epoch, self._rows = epoch, optimizer.draw(rng, problem.size or 0, out.shape[1])
            part = self._rows[offset : offset + len(out) - done]
            out[done : done + len(part)] = part
            done += len(part)
