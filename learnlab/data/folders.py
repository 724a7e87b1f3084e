"""The user's own files in a folder, without hidden ones and without what learnlab has written there."""

import os
from collections.abc import Iterator
from pathlib import Path

from learnlab._system.files import cache_folder

_SYSTEM_NAMES = ("__MACOSX", "Thumbs.db", "desktop.ini")
# One of these is in a run's, a sweep's, a comparison's or a report's folder from the moment that it is made.
_MARKERS = (
    ".lock",
    ".hydra",
    ".learnlab.json",
    "multirun.yaml",
    "run.json",
    "sweep.json",
    "comparison.json",
    "scaling.json",
)


def user_files(root: Path) -> Iterator[Path]:
    """At any depth, in no order."""
    for place, folders, names in os.walk(root):
        folders[:] = [name for name in folders if is_users_own(Path(place, name))]
        paths = (Path(place, name) for name in names)
        yield from (path for path in paths if path.is_file() and is_users_own(path))


def is_users_own(path: Path) -> bool:
    if path.name.startswith(".") or path.name in _SYSTEM_NAMES:
        return False
    if path.name == "report.html":
        return not (path.parent / "report" / ".learnlab.json").exists()
    if not path.is_dir():
        return True
    if path == cache_folder() or any((path / marker).exists() for marker in _MARKERS):
        return False
    return path.name != "outputs" or any(user_files(path))
