"""TensorBoard event files, written through tensorboardX."""

import time
from collections.abc import Mapping
from pathlib import Path

from learnlab.loggers.interface import LoggedRun, Logger, Row


class TensorBoard(Logger):
    """Logs to the run's tensorboard/ folder. A resumed run replaces its event file, so no step is doubled."""

    def open(self, run: LoggedRun) -> "EventFile":
        folder = run.path / "tensorboard"
        folder.mkdir(exist_ok=True)
        earlier = list(folder.glob("events.out.tfevents.*.learnlab"))
        # A running TensorBoard follows the file whose name sorts last.
        events = EventFile(folder / f"events.out.tfevents.{time.time_ns()}.learnlab", time.time())
        for path in earlier:
            path.unlink()
        return events


class EventFile:
    """Each row's wall time is `start` plus its seconds of training."""

    def __init__(self, path: Path, start: float = 0.0) -> None:
        from tensorboardX.proto.event_pb2 import Event
        from tensorboardX.record_writer import RecordWriter

        self._event, self._start, self._last = Event, start, (0, start)
        self._writer = RecordWriter(str(path))
        self._writer.write(Event(wall_time=start, file_version="brain.Event:2").SerializeToString())

    def write(self, row: Row) -> None:
        self._last = int(row["step"]), self._start + row["seconds"]
        self._add({tag: value for tag, value in row.items() if tag not in ("step", "seconds")})

    def close(self, status: str = "", metrics: Mapping[str, float | None] | None = None) -> None:
        tested = {tag: value for tag, value in (metrics or {}).items() if tag.startswith("test_")}
        if tested:
            self._add(tested)
        self._writer.close()

    def _add(self, scalars: Mapping[str, float | None]) -> None:
        event = self._event(step=self._last[0], wall_time=self._last[1])
        for tag, value in scalars.items():
            event.summary.value.add(tag=tag, simple_value=float("nan") if value is None else value)
        self._writer.write(event.SerializeToString())
        self._writer.flush()
