"""Draws a run's curves.png, in a process that has loaded matplotlib while the command loaded JAX."""

import atexit
import contextlib
import importlib
import io
import json
import os
import signal
from collections.abc import Iterator
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

POLL_SECONDS = 0.03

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


@contextlib.contextmanager
def drawing_curves(folder: Path, last_step: int) -> Iterator[None]:
    """Enclose a run's training. If the other process fails, this one draws, and so meets the error."""
    if not _waiting:
        yield
        return _draw(folder)
    with _waiting.pop() as process:
        with contextlib.suppress(OSError):
            process.send_bytes(json.dumps([str(folder), last_step]).encode())
        yield
        try:
            process.send_bytes(b"trained")
            process.recv_bytes()
        except (EOFError, OSError):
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
    name, last_step = json.loads(command.recv_bytes())
    history, drawn = Path(name, "metrics.csv"), None
    while not command.poll(POLL_SECONDS):
        # The last row is written before the last checkpoint, and so the two can be worked on side by side.
        rows = _end_of(history)
        if rows != drawn and f"\n{last_step},".encode() in rows and rows.endswith(b"\n"):
            _draw(history.parent)
            drawn = rows
    command.recv_bytes()
    if _end_of(history) != drawn:
        _draw(history.parent)
    command.send_bytes(b"drawn")


def _end_of(path: Path) -> bytes:
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4096))
        return file.read()
    return b""


def _draw(folder: Path) -> None:
    from learnlab.report.curves import plot_run
    from learnlab.runs.history import History

    plot_run(History(folder / "metrics.csv", None).table(), folder / "curves.png")
