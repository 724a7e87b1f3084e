"""Ends the `learnlab` command at Ctrl-C or SIGTERM, wherever it is.

An exception would not do: one raised in an import or a garbage collector's callback is swallowed, or turned
into another. Every write survives a kill, so the process just exits, after any last steps that are due.
Training defers the signal instead, until it has saved a checkpoint (see training/loop.py).
"""

import contextlib
import os
import signal
import sys
from collections.abc import Callable, Iterator

SIGNALS = (signal.SIGINT, signal.SIGTERM)
_SHOW_CURSOR = b"\x1b[?25h"  # which a progress bar hides

_last_steps: dict[object, Callable[[], object]] = {}


def exit_at_signals() -> None:
    for number in SIGNALS:
        signal.signal(number, _exit)


@contextlib.contextmanager
def before_exit(step: Callable[[], object]) -> Iterator[None]:
    """Take this step if a signal ends the command inside the enclosed code."""
    _last_steps[key := object()] = step
    try:
        yield
    finally:
        del _last_steps[key]


def _exit(number: int, frame: object) -> None:
    if os.isatty(2):
        os.write(2, _SHOW_CURSOR + b"\n")
    for step in (*_last_steps.values(), sys.stdout.flush):
        with contextlib.suppress(OSError, RuntimeError):  # the signal may have come in the middle of a print
            step()
    os._exit(128 + number)
