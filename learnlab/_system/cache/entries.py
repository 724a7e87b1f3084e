"""Which files in the cache folder are learnlab's, and when each was last used.

The folder may hold the user's files too. Programs and optima are known by the hash in their names. A name
such as mnist.npz could be anyone's, so such an entry has a receipt, which holds its size.
"""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from learnlab._system.files import replacing

RECORDS = ".learnlab"  # the folder of the receipts
_HASHED = re.compile(
    r"compiled/(jit|pmap)_[\w.-]*-[0-9a-f]{64}-cache"
    r"|compiled/xla_gpu_per_fusion_autotune_cache_dir/[^/]{32,}\.textproto"
    r"|optima/[0-9a-f]{32}\.npz"
    r"|arrays/(tfds|scan)-[0-9a-f]{16}\.npz"
    r"|arrays/tokens-[0-9a-f]{32}\.bin"
)
_DRAFT = re.compile(r"\.[0-9a-f]{8}\.(.+)")  # as `replacing` names them
_BLOCK = 4096  # a small file takes this much of a disk


class Entry(NamedTuple):
    name: str  # its path within the cache folder
    size: int
    used: float
    is_draft: bool


def is_hashed(name: str) -> bool:
    return _HASHED.fullmatch(name) is not None


@contextlib.contextmanager
def writing(root: Path, name: str) -> Iterator[Path]:
    """Yield the path of a draft, which then becomes the entry `name`."""
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    claim_draft(root, name)
    with replacing(root / name) as draft:
        yield draft
    claim(root, name)


def partial(root: Path, name: str) -> Path:
    """The draft of a download, which a later process may continue."""
    return (root / name).with_name(f".00000000.{Path(name).name}")


def claim_draft(root: Path, name: str) -> None:
    """An empty receipt makes a draft learnlab's, in case this process is killed."""
    if not is_hashed(name):
        _receipt(root, name).parent.mkdir(parents=True, exist_ok=True)
        _receipt(root, name).touch()


def claim(root: Path, name: str) -> None:
    """Record that a file is one that learnlab wrote."""
    with contextlib.suppress(OSError):  # a read-only cache still serves
        size = (root / name).stat().st_size
        if not _is_ours(root, name, size):
            _receipt(root, name).parent.mkdir(parents=True, exist_ok=True)
            _receipt(root, name).write_bytes(b"%d" % size)


def mark_used(root: Path, name: str) -> None:
    with contextlib.suppress(OSError):
        if _is_ours(root, name, (root / name).stat().st_size):
            os.utime(root / name)


def remove(root: Path, entry: Entry) -> None:
    with contextlib.suppress(OSError):
        if not entry.is_draft:  # first, so that it never comes to stand for a later file
            _receipt(root, entry.name).unlink(missing_ok=True)
        (root / entry.name).unlink(missing_ok=True)


def listed(root: Path) -> Iterator[Entry]:
    """learnlab's entries and drafts. Other processes may add and remove some meanwhile."""
    downloads = (f"downloads/{dataset.name}" for dataset in _children(root / "downloads"))
    autotuning = "compiled/xla_gpu_per_fusion_autotune_cache_dir"
    for folder in ("compiled", autotuning, "optima", "arrays", *downloads):
        for file in _children(root / folder):
            with contextlib.suppress(OSError):
                if file.is_file(follow_symlinks=False) and (entry := _entry(root, folder, file)):
                    yield entry


def _entry(root: Path, folder: str, file: os.DirEntry[str]) -> Entry | None:
    name, status = f"{folder}/{file.name}", file.stat()
    if draft := _DRAFT.fullmatch(file.name):
        target = f"{folder}/{draft[1]}"
        is_ours, used = is_hashed(target) or _receipt(root, target).exists(), status.st_mtime
    else:  # JAX reads its programs without telling which, so their use shows only in the time of access
        is_ours, used = _is_ours(root, name, status.st_size), max(status.st_atime, status.st_mtime)
    return Entry(name, -(-status.st_size // _BLOCK) * _BLOCK, used, bool(draft)) if is_ours else None


def _is_ours(root: Path, name: str, size: int) -> bool:
    try:
        return is_hashed(name) or _receipt(root, name).read_bytes() == b"%d" % size
    except OSError:
        return False


def _receipt(root: Path, name: str) -> Path:
    return root / RECORDS / f"{name}.receipt"


def _children(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []
