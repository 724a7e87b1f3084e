"""One setting's learning curves, combined over its seeds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from learnlab.report.axes import evenly_spaced
from learnlab.report.records import StoredTrial, tally
from learnlab.report.style import Look
from learnlab.runs.sweep import unless_missing

MAX_POINTS = 200


class Band(NamedTuple):
    """The frames have the columns of metrics.csv, and a row for each step that all the seeds evaluated."""

    label: str
    caveat: str  # follows the label, where some seed did not finish
    mean: pd.DataFrame
    low: pd.DataFrame
    high: pd.DataFrame
    timed: bool  # whether every seed ran alone, so that the seconds are this setting's own
    look: Look | None = None  # None leaves it to the band's place among the others


def band(label: str, trials: Sequence[StoredTrial], look: Look | None = None) -> Band | None:
    """Over the finished seeds, or over all where none finished. None if there is nothing to draw."""
    finished = [trial for trial in trials if trial.status == "finished"]
    histories: list[pd.DataFrame] = []
    timed = True
    for trial in finished or trials:
        if (history := trial.history()) is not None:
            if not histories:
                histories.append(history.iloc[evenly_spaced(len(history), MAX_POINTS)])
            elif finished and history.index[-1] != histories[0].index[-1]:
                histories.append(_stretched(history, histories[0].index))
            else:
                histories.append(history[history.index.isin(histories[0].index)])
            timed &= trial.timed
    if not histories:
        return None
    steps = pd.concat(histories).groupby(level=0)
    shared = steps.size() == len(histories)
    if not shared.any():
        return None
    # One seed's NaN must not leave the others to stand for the setting.
    mean, low, high = (unless_missing(steps, statistic)[shared] for statistic in ("mean", "min", "max"))
    caveats = [tally(trials)] if len(finished) < len(trials) else []
    if finished and len(histories) < len(trials):
        caveats.append(f"{len(histories)} drawn")
    return Band(label, f" ({'; '.join(caveats)})" if caveats else "", mean, low, high, timed, look)


def _stretched(history: pd.DataFrame, steps: pd.Index) -> pd.DataFrame:
    """Interpolated at the same shares of its run as `steps` are of theirs.

    The repeats of a comparison take different numbers of steps if they chose different batch sizes.
    """
    shares, own = steps / steps[-1], history.index / history.index[-1]
    return pd.DataFrame({name: np.interp(shares, own, history[name]) for name in history}, steps)
