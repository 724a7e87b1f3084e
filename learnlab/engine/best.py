"""For `train.keep=best`: each trial's state at its least validation loss so far, held on the host."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from learnlab.engine.arrays import Named
from learnlab.engine.trial import Trial

_STATE = "kept/state/"  # in a checkpoint, beside kept/loss and the others


class Best(NamedTuple):
    """Every array has a leading trial axis."""

    state: Named
    loss: np.ndarray
    step: np.ndarray
    start: np.ndarray  # the training loss before any step

    def arrays(self) -> Named:
        state = {_STATE + name: array for name, array in self.state.items()}
        return state | {f"kept/{name}": getattr(self, name) for name in self._fields[1:]}


def improved(
    best: Best | None,
    trial: Trial,
    metrics: Sequence[dict[str, float]],
    step: int,
    state: Callable[[], Named],
) -> Best:
    """After an evaluation. Of equal losses the earlier stays, and `state` is called only if it is needed."""
    losses, fits = (np.array([found[name] for found in metrics]) for name in ("val_loss", "train_loss"))
    if best is None:
        return Best(state(), losses, np.full(len(losses), step), fits)
    if trial.guards_start:
        losses += trial.problem.validation_margin(np.maximum(best.start - fits, 0), losses)
    if not (gains := losses < best.loss).any():
        return best
    merged = {name: np.where(gains, new.T, best.state[name].T).T for name, new in state().items()}
    return Best(merged, np.where(gains, losses, best.loss), np.where(gains, step, best.step), best.start)


def parted(arrays: Named) -> tuple[Named, Best | None]:
    """A checkpoint's arrays, as the latest state and the best."""
    if "kept/start" not in arrays:
        return arrays, None
    state = {name.removeprefix(_STATE): array for name, array in arrays.items() if name.startswith(_STATE)}
    others = (arrays[f"kept/{name}"] for name in Best._fields[1:])
    return {name: arrays[name] for name in state}, Best(state, *others)
