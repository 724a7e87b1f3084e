"""Passes a run's metrics to its loggers. One that fails is reported and dropped, and training goes on."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path

from learnlab.config.plain import is_setting, leaves
from learnlab.loggers.interface import Log, LoggedRun, Logger, Row
from learnlab.training.jobs import Job

log = logging.getLogger(__name__)


class Logging:
    """What the runs of one command share. A logger that could not start is not tried for the next trial."""

    def __init__(self, root: Path | None = None) -> None:
        self.root = root  # the command's folder
        self.unavailable: set[Logger] = set()
        self.reported: set[Logger] = set()

    @contextlib.contextmanager
    def guarded(self, logger: Logger, path: Path) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if logger not in self.reported:
                self.reported.add(logger)
                name = type(logger).__name__.lower()
                is_missing = isinstance(error, ModuleNotFoundError)
                remedy = f" Install learnlab's extra `{name}`." if is_missing else ""
                log.warning(
                    "learnlab: warning: logger=%s failed on %s: %s: %s.%s Training goes on without it, and "
                    "metrics.csv has every row.",
                    *(name, path, type(error).__name__, str(error).rstrip("."), remedy),
                )


class LiveLogs:
    """One run's open logs."""

    def __init__(self, job: Job, shared: Logging) -> None:
        self._shared, self._path = shared, job.spec.path
        self._logs: dict[Logger, Log] = {}
        if not job.loggers or job.spec.wants != "model":  # a study has hundreds of the others
            return
        settings = {key: value for key, value in leaves(job.spec.config) if is_setting(key)}
        group = shared.root if shared.root in self._path.parents else None
        for logger in (logger for logger in job.loggers if logger not in shared.unavailable):
            with shared.guarded(logger, self._path):
                self._logs[logger] = logger.open(
                    LoggedRun(self._path, settings, group, job.trial.stable_until)
                )
            if logger not in self._logs:
                shared.unavailable.add(logger)

    def write(self, row: Row) -> None:
        for logger in list(self._logs):
            with self._shared.guarded(logger, self._path):
                own = self._logs.pop(logger)
                own.write(row)
                self._logs[logger] = own

    def close(self, status: str, metrics: Mapping[str, float | None]) -> None:
        for logger in list(self._logs):
            with self._shared.guarded(logger, self._path):
                self._logs.pop(logger).close(status, metrics)
