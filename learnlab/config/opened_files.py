"""The data files that a user's code reads, such as a table of coefficients. They are part of that code.

Python reports each `open` to an audit hook. A library that opens files in C or Rust, as h5py does, is unseen.
"""

import functools
import hashlib
import os
import sys
import traceback
from collections import defaultdict
from pathlib import Path
from typing import Any

# What these open on behalf of the user's code is their own: modules, caches, tracebacks' lines.
_OWN_AFFAIRS = ("importlib", "linecache", "jax", "torch", "learnlab")
_SYSTEM = (sys.prefix, sys.base_prefix, "/proc", "/sys", "/dev", "/etc")

_read: dict[str, dict[Path, str]] = {}  # for each watched source file: what it has read, with its checksum
_written: dict[str, set[Path]] = defaultdict(set)


def watch(source: Path) -> None:
    """From now on, note the files that the code in `source` reads."""
    _install()
    _read.setdefault(str(source), {})


def forget(source: Path) -> None:
    _read.pop(str(source), None)


def read_by(source: Path) -> dict[Path, str]:
    """Each file's checksum when it was first read. A file that the code also writes is no input of it."""
    return {
        path: own for path, own in _read.get(str(source), {}).items() if path not in _written[str(source)]
    }


def checksum(path: Path) -> str | None:
    """None if there is no such file."""
    return _hashed(path, path.stat().st_size, path.stat().st_mtime_ns) if path.is_file() else None


@functools.lru_cache(maxsize=1024)
def _hashed(path: Path, size: int, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@functools.cache
def _install() -> None:
    sys.addaudithook(_note)


def _note(event: str, details: tuple[Any, ...]) -> None:
    if event != "open" or isinstance(details[0], int) or not (source := _opener()):
        return
    path = Path(os.fsdecode(details[0])).resolve()
    if details[2] & (os.O_WRONLY | os.O_RDWR):
        _written[source].add(path)
    elif path.suffix != ".py" and not any(map(path.is_relative_to, _SYSTEM)) and (own := checksum(path)):
        _read[source].setdefault(path, own)


def _opener() -> str | None:
    """The watched file whose code is opening a file. None while a dataset loads: its data has a checksum."""
    source = None
    for frame, _ in traceback.walk_stack(sys._getframe(2)):
        module = str(frame.f_globals.get("__name__"))
        if not source and frame.f_code.co_filename in _read:
            source = frame.f_code.co_filename
        elif module.startswith("learnlab.data.") or (
            not source and module.partition(".")[0] in _OWN_AFFAIRS and module != "torch.serialization"
        ):
            return None
    return source
