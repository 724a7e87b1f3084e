"""What a comparison needs of a finished run, from a folder, a row or a suite's stored results."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from learnlab.runs.folder import RunFolder
from learnlab.runs.rows import Row

MEMORY = ("peak_bytes", "state_bytes")


class RunResult(NamedTuple):
    metrics: dict[str, Any]  # the final ones, and MEMORY. A run that diverged lacks them, or has None.
    history: Callable[[], pd.DataFrame]  # as in metrics.csv
    ran_alone_on: str | None = None  # the kind of device, if its seconds are its own
    stored_run: int | None = None  # its number in the stored results
    collapsed: bool = False  # by its own record
    useless: bool = False  # whether it fits the training data no better than the trivial predictor
    on_host: bool = False  # whether PyTorch took its steps, whose seconds then say little of the method


def step_seconds(history: pd.DataFrame) -> float:
    """The time of a training step: the median over the stretches between a run's evaluations."""
    return float((history["seconds"].diff() / history["step"].diff()).median())


def result_in(folder: RunFolder | Row) -> RunResult:
    record = folder.record()
    is_timed = record["group_size"] == 1 and not record.get("timed_elsewhere")
    device = record["environment"]["device"] if is_timed else None
    metrics, collapsed = record["metrics"] | record.get("memory", {}), record["status"] == "collapsed"
    return RunResult(metrics, folder.history, device, collapsed=collapsed, on_host=record["on_host"])
