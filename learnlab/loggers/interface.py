"""What a logger must do."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

from learnlab.settings import Component

Row = Mapping[str, float]  # of metrics.csv


class LoggedRun(NamedTuple):
    path: Path
    settings: dict[str, object]  # the config, by dotted keys
    group: Path | None  # the folder of the sweep, comparison or scaling study that it belongs to
    decay_start: int | None  # under schedule=wsd. When it moves, the rows after it are replaced.


class Log(Protocol):
    def write(self, row: Row) -> None: ...

    def close(self, status: str, metrics: Mapping[str, float | None]) -> None:
        """End the log, with the status and final metrics of run.json."""


class Logger(Component, ABC):
    @abstractmethod
    def open(self, run: LoggedRun) -> Log:
        """Start or continue a run's log. It is given every row from step 0, after a resume too."""
