"""Draws a run's curves.png, in a process that has loaded matplotlib while the command loaded JAX."""

import atexit
import contextlib
import importlib
import io
import json
import os
import signal
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

_waiting: list[Connection] = []  # to the process, until it is asked to draw


def start_process() -> None:
    """Call this before any thread starts. The process ends with its one picture, or with this process."""
    ours, theirs = Pipe()
    if child := os.fork():
        theirs.close()
        atexit.register(os.kill, child, signal.SIGKILL)
        return _waiting.append(ours)
    try:
        ours.close()
        _serve(theirs)
    finally:
        os._exit(0)


def draw_curves(folder: Path) -> None:
    """From the folder's metrics.csv. If the other process fails, this one draws, and so meets the error."""
    with contextlib.suppress(EOFError, OSError):
        if _waiting:
            with _waiting.pop() as process:
                process.send_bytes(json.dumps(str(folder)).encode())
                process.recv_bytes()
            return
    _draw(folder)


def _serve(command: Connection) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # they are for the command
    os.close(1)  # whoever reads the command's output is not to wait for this process
    from matplotlib.figure import Figure

    importlib.import_module("learnlab.report.curves")
    # A first picture loads the fonts, and the parser of a logarithmic axis's labels.
    figure = Figure()
    figure.add_subplot(yscale="log", ylim=(0.01, 10))
    figure.savefig(io.BytesIO())
    _draw(Path(json.loads(command.recv_bytes())))
    command.send_bytes(b"done")


def _draw(folder: Path) -> None:
    from learnlab.report.curves import plot_run
    from learnlab.runs.history import History

    plot_run(History(folder / "metrics.csv", None).table(), folder / "curves.png")
