"""Stored histories as TensorBoard event files."""

import importlib.util
from pathlib import Path

from learnlab.errors import Refusal
from learnlab.report.reading import StoredTrial

MAX_RUNS = 2_000
FILE = "events.out.tfevents.learnlab"


def require_tensorboard() -> None:
    if importlib.util.find_spec("tensorboardX") is None:
        raise Refusal("tensorboard=true needs the package tensorboardX. Run: pip install tensorboardX")


def write_events(trial: StoredTrial, path: Path) -> None:
    """Wall time counts seconds of training. It stands still for a trial whose seconds are a group's."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import RecordWriter

    events = [Event(file_version="brain.Event:2")]
    history = trial.history()
    for row in [] if history is None else history.to_dict("records"):
        step, seconds = int(row.pop("step")), row.pop("seconds")
        event = Event(step=step, wall_time=seconds if trial.timed else 0.0)
        for tag, value in row.items():
            event.summary.value.add(tag=tag, simple_value=value)
        events.append(event)
    writer = RecordWriter(str(path))
    for event in events:
        writer.write(event.SerializeToString())
    writer.close()
