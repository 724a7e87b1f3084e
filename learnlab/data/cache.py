"""Decoded datasets, and what a pass over large files has found, kept as arrays in the user's cache folder."""

import contextlib
import hashlib
import logging
import zipfile
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from learnlab._system.cache import entries
from learnlab._system.cache.limit import limit_bytes, trim
from learnlab._system.files import cache_folder
from learnlab.data.dataset import Split, Stored

log = logging.getLogger(__name__)

SLOW_BYTES = 2**30  # a scan of more than this is announced


def cached(name: str, read: Callable[[], Stored], sources: Collection[str] = ()) -> Stored:
    """Return a classification dataset from the cache, or else from `read`.

    `sources` identifies the user's files that `read` would use. An entry that was not made from them is
    made again, so the cache never stands in for files that have changed.
    """
    root, entry = cache_folder(), f"arrays/{name}.npz"
    path, is_foreign = root / entry, False
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            is_foreign = "sources" not in arrays
            if not is_foreign and set(sources) <= set(arrays["sources"].tolist()):
                entries.claim(root, entry)
                entries.mark_used(root, entry)
                return _stored(arrays)
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
        log.warning("The cache file %s is damaged (%s); making it again.", path, error)
    stored = read()
    if is_foreign:
        log.warning("The data is not cached, since learnlab did not write %s. Move that file.", path)
        return stored
    try:
        _write(root, entry, stored, sources)
    except OSError as error:
        log.warning("Could not cache the data (%s). Set LEARNLAB_CACHE_DIR to a writable folder.", error)
    trim(root, limit_bytes())  # these entries are the large ones, and the process may not live to do it
    return stored


def scanned(paths: Iterable[Path], question: Any, scan: Callable[[], Any]) -> np.ndarray:
    """Return the array that `scan` makes of some files, which is remembered until one of them changes."""
    digest, size = hashlib.sha256(repr(question).encode()), 0
    for own in map(mark, paths):
        digest.update(repr(own).encode())
        size += own[1]
    root, entry = cache_folder(), f"arrays/scan-{digest.hexdigest()[:16]}.npz"
    entries.mark_used(root, entry)
    with (
        contextlib.suppress(OSError, zipfile.BadZipFile, ValueError, KeyError, EOFError),
        (root / entry).open("rb") as file,
    ):
        return np.load(file)["found"]
    if size > SLOW_BYTES:
        log.warning("Checking %.1f GB of data. The result is kept in %s.", size / 1e9, root)
    found = np.asarray(scan())
    with contextlib.suppress(OSError), entries.writing(root, entry) as draft:
        np.savez(draft, found=found)
    return found


def mark(path: Path) -> tuple[str, int, int, int]:
    """What tells that a file is unchanged: its path, size and times of change."""
    status = path.stat()
    return str(path.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _stored(arrays: Mapping[str, np.ndarray]) -> Stored:
    test = Split(arrays["test_x"], arrays["test_y"]) if "test_x" in arrays else None
    return Stored(Split(arrays["x"], arrays["y"]), test, pixel_max=int(arrays["pixel_max"]) or None)


def _write(root: Path, entry: str, stored: Stored, sources: Collection[str]) -> None:
    arrays = {"x": stored.train.x, "y": stored.train.y, "pixel_max": stored.pixel_max or 0}
    if stored.test is not None:
        arrays |= {"test_x": stored.test.x, "test_y": stored.test.y}
    with entries.writing(root, entry) as draft:
        np.savez(draft, sources=np.array(list(sources), dtype=str), **arrays)
