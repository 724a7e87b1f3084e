"""For `train.keep=best`: each trial's state at its least validation loss so far, held on the host."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from learnlab.engine.arrays import Named

_STATE, _LOSS, _STEP = "best/", "best_loss", "best_step"  # its names in a checkpoint


class Best(NamedTuple):
    """Every array has a leading trial axis."""

    state: Named
    loss: np.ndarray
    step: np.ndarray

    def arrays(self) -> Named:
        state = {_STATE + name: array for name, array in self.state.items()}
        return state | {_LOSS: self.loss, _STEP: self.step}


def improved(best: Best | None, losses: Sequence[float], step: int, state: Callable[[], Named]) -> Best:
    """After an evaluation. Of equal losses the earlier stays, and `state` is called only if it is needed."""
    if best is None:
        return Best(state(), np.array(losses), np.full(len(losses), step))
    if not (gains := np.array(losses) < best.loss).any():
        return best
    merged = {name: np.where(gains, new.T, best.state[name].T).T for name, new in state().items()}
    return Best(merged, np.where(gains, losses, best.loss), np.where(gains, step, best.step))


def parted(arrays: Named) -> tuple[Named, Best | None]:
    """A checkpoint's arrays, as the latest state and the best."""
    if _STEP not in arrays:
        return arrays, None
    state = {name.removeprefix(_STATE): array for name, array in arrays.items() if name.startswith(_STATE)}
    return {name: arrays[name] for name in state}, Best(state, arrays[_LOSS], arrays[_STEP])
