"""Progress on stderr: a bar on a terminal, and a plain line now and then anywhere else."""

import contextlib
import datetime
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from learnlab.workloads.iterations import Iteration, listening

LINE_SECONDS = 5.0
TICK_SECONDS = 0.5
# A compilation or a step is long after this, and the time elapsed is shown.
LONG_SECONDS = 2.0
# Plain lines in a long step come a quarter of its length apart, within these bounds.
WAITING_LINE_SECONDS = (10.0, 60.0)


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
        self._trials = self._ended = self._total = self._done = self._untaken = self._timed = 0
        self._loss, self._tokens = math.nan, 0
        self._began: float | None = None
        self._last = self._next_line = 0.0
        self._opened = self._ticked_line = time.monotonic()
        self._is_compiled = False
        self._iteration: Iteration | None = None
        self._watching = contextlib.ExitStack()

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        if not self._quiet:
            self._watching.enter_context(listening(self._note))
            self._watching.enter_context(_repeating(self.tick))
        return self

    def __exit__(self, *error: object) -> None:
        self._watching.close()
        if self._began is not None:
            self._show(force=True)
        if not self._bar.disable:
            self._bar.update(self._task, visible=self._began is not None)
            self._bar.stop()

    def begin(self, trials: int, steps: int) -> None:
        self._trials, self._total = trials, steps

    def advance(self, steps: int, loss: float, tokens: int = 0) -> None:
        with self._counting:
            self._done, self._loss, self._last = self._done + steps, loss, time.monotonic()
            self._is_compiled, self._iteration = True, None
            if self._began is None:  # the clock starts after the first chunk, to leave out compilation
                self._began, self._next_line = self._last, self._last + 1
            else:
                self._timed, self._tokens = self._timed + steps, self._tokens + tokens
            self._show()

    def skip(self, steps: int) -> None:
        with self._counting:
            self._done += steps
            self._is_compiled = True  # the loop skips, if only 0 steps, as soon as its trials are ready

    def trial_ended(self, untaken: int = 0) -> None:
        with self._counting:
            self._ended += 1
            self._untaken += untaken

    def tick(self) -> None:
        """Show that a long compilation or step is alive. A thread calls this while the display is open."""
        with self._counting:
            now, waiting_since = time.monotonic(), max(self._opened, self._last)
            if now - waiting_since < LONG_SECONDS:
                return
            parts = [self._text() if self._is_compiled else "compiling"]
            parts += [_describe(self._iteration)] if self._iteration else []
            text = "  ".join([*parts, f"{datetime.timedelta(seconds=int(now - self._opened))} elapsed"])
            shortest, longest = WAITING_LINE_SECONDS
            pause = min(max(shortest, (now - waiting_since) / 4), longest)
            if not self._bar.disable:
                self._bar.update(self._task, description=text)
            elif not self._quiet and now >= max(waiting_since, self._ticked_line) + pause:
                print(text, file=sys.stderr, flush=True)
                self._ticked_line = now

    def _note(self, iteration: Iteration) -> None:
        self._iteration = iteration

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
            left = datetime.timedelta(seconds=round((self._total - self._done - self._untaken) / speed))
            parts += [f"{speed:,.{0 if speed >= 10 else 2}f} steps/s"]
            parts += [f"{self._tokens / (self._last - self._began):,.0f} tokens/s"] if self._tokens else []
            parts += [f"{left} left"]
        return "  ".join(parts)


def _describe(iteration: Iteration) -> str:
    start = f"start {iteration.start + 1}/{iteration.starts}  " if iteration.starts > 1 else ""
    value = format(iteration.value, "d" if isinstance(iteration.value, int) else ".2e")
    return (
        f"{start}iteration {iteration.done}/{iteration.most}  "
        f"{iteration.quantity} {value}, to reach {iteration.target:.3g}"
    )


@contextlib.contextmanager
def _repeating(function: Callable[[], None]) -> Iterator[None]:
    """Call `function` now and then from a thread of its own, since the main one waits for the device."""
    ended = threading.Event()

    def repeat() -> None:
        with contextlib.suppress(OSError):  # stderr was closed, which the main thread will report
            while not ended.wait(TICK_SECONDS):
                function()

    thread = threading.Thread(target=repeat, name="progress", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
