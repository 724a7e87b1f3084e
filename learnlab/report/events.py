"""Stored histories as TensorBoard event files."""

import importlib.util
from pathlib import Path

from learnlab.errors import Refusal
from learnlab.loggers.tensorboard import EventFile
from learnlab.report.records import StoredTrial

MAX_RUNS = 2_000
FILE = "events.out.tfevents.learnlab"


def require_tensorboard() -> None:
    if importlib.util.find_spec("tensorboardX") is None:
        raise Refusal("tensorboard=true needs the package tensorboardX. Run: pip install tensorboardX")


def write_events(trial: StoredTrial, path: Path) -> None:
    """Write a trial's event file. Wall time is training time, or zero if the trial was not timed alone."""
    events, history = EventFile(path), trial.history()
    for row in [] if history is None else history.to_dict("records"):
        events.write(
            {str(tag): value for tag, value in row.items()} | ({} if trial.timed else {"seconds": 0})
        )
    events.close()
