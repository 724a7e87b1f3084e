"""Progress on stderr: a bar on a terminal, and a plain line now and then anywhere else."""

import datetime
import math
import sys
import threading
import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

LINE_SECONDS = 5.0


class ProgressDisplay:
    def __init__(self, quiet: bool = False) -> None:
        self._quiet, self._counting = quiet, threading.Lock()
        self._bar = Progress(
            BarColumn(bar_width=16),
            TextColumn("{task.description}"),
            console=Console(stderr=True),
            disable=quiet or not sys.stderr.isatty(),
        )
        self._task = self._bar.add_task("compiling", total=None)
        self._trials = self._ended = self._total = self._done = self._timed = 0
        self._loss = math.nan
        self._began: float | None = None
        self._last = self._next_line = 0.0

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._began is not None:
            self._show(force=True)
        if not self._bar.disable:
            self._bar.update(self._task, visible=self._began is not None)
            self._bar.stop()

    def begin(self, trials: int, steps: int) -> None:
        self._trials, self._total = trials, steps

    def advance(self, steps: int, loss: float) -> None:
        with self._counting:
            self._done, self._loss, self._last = self._done + steps, loss, time.monotonic()
            if self._began is None:  # the clock starts after the first chunk, to leave out compilation
                self._began, self._next_line = self._last, self._last + 1
            else:
                self._timed += steps
            self._show()

    def skip(self, steps: int) -> None:
        with self._counting:
            self._done += steps

    def trial_ended(self) -> None:
        with self._counting:
            self._ended += 1

    def _show(self, force: bool = False) -> None:
        if not self._bar.disable:
            self._bar.update(self._task, total=self._total, completed=self._done, description=self._text())
        elif not self._quiet and (force or self._last >= self._next_line):
            print(self._text(), file=sys.stderr, flush=True)
            self._next_line = self._last + LINE_SECONDS

    def _text(self) -> str:
        parts = [f"trials {self._ended}/{self._trials}"] if self._trials > 1 else []
        parts += [f"step {self._done}/{self._total}"]
        parts += [] if math.isnan(self._loss) else [f"loss {self._loss:.4g}"]
        if self._timed and self._began is not None and self._last > self._began:
            speed = self._timed / (self._last - self._began)
            left = datetime.timedelta(seconds=round((self._total - self._done) / speed))
            parts += [f"{speed:,.{0 if speed >= 10 else 2}f} steps/s", f"{left} left"]
        return "  ".join(parts)
