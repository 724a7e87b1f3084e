"""Where learnlab keeps things, and how it writes files that others will read."""

import contextlib
import csv
import errno
import io
import json
import os
import re
import sys
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from learnlab._system.stopping import before_exit
from learnlab.errors import Damage, Refusal

if TYPE_CHECKING:
    import pandas as pd

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries conf/ inside the package; a checkout has it beside the package.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"

MAX_NAME, MAX_PATH = 255, 4096 if sys.platform == "linux" else 1024  # in bytes
DEEPEST = 300  # what the path of a file inside a comparison's folder may add

_FORMULA = re.compile(r"(?![+-]?[\d.]+(e[+-]?\d+|%)?\Z|[+-][+\-/]*\Z)[=+\-@\t\r]")


def cache_folder() -> Path:
    return Path(os.environ.get("LEARNLAB_CACHE_DIR") or platformdirs.user_cache_dir("learnlab")).absolute()


def data_folder() -> Path | None:
    """The folder in which the user keeps datasets' official files, if they named one."""
    name = os.environ.get("LEARNLAB_DATA_DIR")
    return Path(name).expanduser().absolute() if name else None


def require_short(path: Path) -> None:
    """Refuse a path that the file system cannot take, or that leaves no room for a folder's files."""
    if len(bytes(path)) > MAX_PATH - DEEPEST or any(len(os.fsencode(n)) > MAX_NAME for n in path.parts):
        raise Refusal(
            f"The path {path} is too long. The limits are {MAX_PATH - DEEPEST:,} bytes, and {MAX_NAME} "
            "for a name."
        )


def require_writable(folder: Path, key: str) -> None:
    """Refuse a folder that could not be made or written to, creating nothing."""
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        reason = "read-only" if nearest.is_dir() else "a file"
        raise Refusal(f"{nearest} is {reason}. Choose another folder with {key}=DIR.")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft's path, then rename it to `path`: a reader sees the old file or the new, whole.

    An old file gives way only once the new one is on the disk, so that a power cut leaves one of them.
    """
    draft = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name[-50:]}")
    try:
        with before_exit(draft.unlink):
            yield draft
            if path.exists():
                sync([draft])
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def sync(paths: Iterable[Path]) -> None:
    """Wait until these files, and these folders' lists of names, are on the disk."""
    for path in paths if os.name == "posix" else ():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network disks cannot sync a folder
                raise
        finally:
            os.close(descriptor)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except FileNotFoundError:
        raise Damage(f"{path} is missing.") from None
    except ValueError as error:
        raise Damage(f"{path} is damaged: {error}.") from error


def read_table(path: Path, **options: Any) -> "pd.DataFrame":
    """Read what `write_table` wrote. pandas alone would pad a row that was cut short, or stop at a NUL."""
    import pandas as pd

    try:
        text = path.read_text(encoding="utf-8-sig")
        widths = {len(row) for row in csv.reader(io.StringIO(text)) if row}
        if not text.endswith("\n") or "\0" in text or len(widths) != 1:
            raise ValueError("its rows are not whole")
        return pd.read_csv(io.StringIO(text), **options)
    except FileNotFoundError:
        raise Damage(f"{path} is missing.") from None
    except (ValueError, csv.Error) as error:
        raise Damage(f"{path} is damaged: {error}.") from error


def write_table(path: Path, table: "pd.DataFrame") -> None:
    """Write CSV in which text that a spreadsheet would run as a formula stays text, by a leading quote."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    with replacing(path) as draft:
        table.map(inert).rename(columns=inert).to_csv(draft, index=False, errors="backslashreplace")


def without_interpolation(text: str) -> str:
    """Escape what OmegaConf would take for an interpolation, which could read the environment."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def absolute(path: str | os.PathLike[str]) -> Path:
    resolved = Path(os.path.expanduser(path)).resolve()  # noqa: PTH111 - ~x, for no user x, is a name
    require_short(resolved)
    return resolved


def is_file_target(target: str) -> bool:
    """Whether a `_target_` has the form PATH.py:NAME, and not that of an import."""
    return ".py:" in target


def split_file_target(target: str) -> tuple[Path, str]:
    path, _, name = target.rpartition(":")
    return Path(path), name
