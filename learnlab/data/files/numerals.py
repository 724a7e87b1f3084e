"""Numbers as people write them in the cells of a table."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

# In a column of numbers these mean "no value". In a column of text only the empty cell does.
ABSENT = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"})
LARGEST = float(np.finfo(np.float32).max)


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}' \xa0\u202f\u2019]\d{{3}})+)"
    return re.compile(rf"[+\-\u2212]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?")


_NUMBER = {"point": _pattern(".", ","), "comma": _pattern(",", ".")}
_PLAINLY = {
    mark: str.maketrans({own: ".", "\u2212": "-"} | dict.fromkeys(f"{group}' \xa0\u202f\u2019"))
    for mark, own, group in (("point", ".", ","), ("comma", ",", "."))
}
# Also amounts that are not read, such as $5, 12% and (3.5): they must not pass for categories.
_NUMBER_LIKE = re.compile(r"[\s(+\-\u2212$€£¥]*[.,]?\d[\d.,'\u2019\s]*(?:[eE][+-]?\d+)?[\s)%$€£¥\-]*")
_NOT_PLAIN = re.compile(r"[^0-9.eE+\-]")


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in _NUMBER.values())


def is_plain(cells: np.ndarray) -> bool:
    """Whether every cell is a number as a program writes it."""
    return _plain(cells) is not None


def is_numeric(cells: np.ndarray) -> bool:
    """Whether at least half of the cells that hold a value look like numbers."""
    if is_plain(cells):
        return True
    counts = {cell: count for cell, count in Counter(cells).items() if cell.lower() not in ABSENT}
    numbers = sum(count for cell, count in counts.items() if _NUMBER_LIKE.fullmatch(cell))
    return numbers > 0 and 2 * numbers >= sum(counts.values())


def find_mark(columns: Iterable[np.ndarray]) -> tuple[str | None, str | None]:
    """The decimal mark of the first cell that can be read in one way only; or else a cell such as 1,234."""
    doubtful = None
    for cells in columns:
        for cell in cells if re.search("[.,]", "".join(cells)) else ():
            marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0], None
            if marks and ("," in cell or ("." in cell and doubtful is None)):
                doubtful = cell
    return None, doubtful


def parse(cells: np.ndarray, mark: str) -> np.ndarray:
    """The cells' values, with NaN for whatever is not a number."""
    if mark == "point" and (values := _plain(cells)) is not None:
        return values
    codes, distinct = pd.factorize(cells)
    number, plainly = _NUMBER[mark].fullmatch, _PLAINLY[mark]
    return np.array([float(cell.translate(plainly)) if number(cell) else np.nan for cell in distinct])[codes]


def _plain(cells: np.ndarray) -> np.ndarray | None:
    """The quick way, for a column as a program writes it."""
    if not _NOT_PLAIN.search("".join(cells)):
        with contextlib.suppress(ValueError):
            return cells.astype(np.float64)
    return None


def plainest(cell: str, mark: str) -> str:
    """One spelling for 1, 1.0 and +1. Anything else stays as it is, and so does a code such as 007."""
    if not _NUMBER[mark].fullmatch(cell) or is_code(cell) or "e" in cell.lower():
        return cell
    text = cell.translate(_PLAINLY[mark]).removeprefix("+")
    return text.rstrip("0").removesuffix(".") or "0" if "." in text else text


def is_code(cell: str) -> bool:
    """Digits that begin with a zero, as no quantity does."""
    return len(cell) > 1 and cell[0] == "0" and cell.isdecimal()
