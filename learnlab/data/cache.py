"""Decoded datasets, kept as arrays in the user's cache folder."""

import logging
import zipfile
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np

from learnlab.data.dataset import Split, Stored
from learnlab.files import cache_folder, replacing

log = logging.getLogger(__name__)


def cached(name: str, read: Callable[[], Stored], sources: Collection[str] = ()) -> Stored:
    """Return a classification dataset from the cache, or else from `read`.

    `sources` identifies the user's files that `read` would use. An entry that was not made from them is
    made again, so the cache never stands in for files that have changed.
    """
    path = cache_folder() / "arrays" / f"{name}.npz"
    try:
        with path.open("rb") as file, np.load(file) as entry:
            if set(sources) <= set(entry["sources"].tolist()):
                test = Split(entry["test_x"], entry["test_y"]) if "test_x" in entry else None
                return Stored(Split(entry["x"], entry["y"]), test, pixel_max=int(entry["pixel_max"]) or None)
    except (FileNotFoundError, NotADirectoryError):
        pass
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
        log.warning("The cache file %s is damaged (%s); making it again.", path, error)
    stored = read()
    try:
        _write(path, stored, sources)
    except OSError as error:
        log.warning("Could not cache the data (%s). Set LEARNLAB_CACHE_DIR to a writable folder.", error)
    return stored


def _write(path: Path, stored: Stored, sources: Collection[str]) -> None:
    arrays = {"x": stored.train.x, "y": stored.train.y, "pixel_max": stored.pixel_max or 0}
    if stored.test is not None:
        arrays |= {"test_x": stored.test.x, "test_y": stored.test.y}
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        np.savez(draft, sources=np.array(list(sources), dtype=str), **arrays)
