"""Defers Ctrl-C and SIGTERM to the end of a chunk, where a checkpoint can be saved."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from typing import Any

from learnlab.stopping import SIGNALS


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yield a list that receives the first signal. A second one acts at once, as it would have."""
    received: list[int] = []
    previous: dict[int, Any] = {}

    def put_back() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def note(number: int, frame: Any) -> None:
        received.append(number)
        put_back()

    if threading.current_thread() is threading.main_thread():
        # SIGUSR2 is how Slurm warns a job of its end, where a launcher has set a handler for that.
        warning = (
            [signal.SIGUSR2] if os.name == "posix" and callable(signal.getsignal(signal.SIGUSR2)) else []
        )
        deferred = [n for n in (*SIGNALS, *warning) if signal.getsignal(n) is not None]
        previous.update({n: signal.signal(n, note) for n in deferred})
    try:
        yield received
    finally:
        put_back()
