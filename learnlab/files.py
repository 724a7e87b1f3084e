"""Where learnlab keeps things, and how it writes files that others will read."""

import contextlib
import json
import os
import re
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import platformdirs

from learnlab.errors import Refusal

if TYPE_CHECKING:
    import pandas as pd

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries conf/ inside the package; a checkout has it beside the package.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"

_FORMULA = re.compile(r"(?![+-]?[\d.]+(e[+-]?\d+)?$)[=+\-@\t\r]")


def cache_folder() -> Path:
    return Path(os.environ.get("LEARNLAB_CACHE_DIR") or platformdirs.user_cache_dir("learnlab")).absolute()


def data_folder() -> Path | None:
    """The folder in which the user keeps datasets' official files, if they named one."""
    name = os.environ.get("LEARNLAB_DATA_DIR")
    return Path(name).expanduser().absolute() if name else None


def require_writable(folder: Path, key: str) -> None:
    """Refuse a folder that could not be made or written to, creating nothing."""
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        reason = "read-only" if nearest.is_dir() else "a file"
        raise Refusal(f"{nearest} is {reason}. Choose another folder with {key}=DIR.")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft's path, then rename it to `path`: a reader sees the old file or the new, whole."""
    draft = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        raise Refusal(f"{path} is damaged: {error}.") from error


def write_table(path: Path, table: "pd.DataFrame") -> None:
    """Write CSV in which text that a spreadsheet would run as a formula stays text, by a leading quote."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    with replacing(path) as draft:
        table.map(inert).rename(columns=inert).to_csv(draft, index=False)
