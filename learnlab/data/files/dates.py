"""Dates and times as people write them in the cells of a table, as seconds from the start of 1970."""

import re
import warnings
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd

from learnlab.data.files.numerals import ABSENT
from learnlab.data.reader import DateOrder

Cycle = Literal["day", "week", "year"]
DAY, YEAR = 86_400, 365.2425 * 86_400
FEWEST_FOR_CYCLES = 20  # rows
SAMPLE = 200  # cells from which a column is judged

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY, _YEAR = r"\d\d?(?:st|nd|rd|th)?", r"(?:\d{4}|\d\d)"
_TIME = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:\s?[ap]m)?(?:\s?(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?))?"
_DATES = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])",
    rf"\d\d?[-/.]\d\d?[-/.]{_YEAR}",
    rf"{_DAY}[-/. ]+{_MONTH}[-/, ]+{_YEAR}",
    rf"{_MONTH}[- ](?:{_DAY}[-, ]+{_YEAR}|\d{{4}})",
)
_MOMENT = re.compile(
    rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(?:{'|'.join(_DATES)})(?:(?:t|,? +){_TIME})?|{_TIME}",
    re.IGNORECASE | re.ASCII,
)
_YEAR_LAST = re.compile(r"(?<![\d.:/-])(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)(?!\d)")
_SHORT_YEAR = re.compile(
    rf"(\d[-/. ]+{_MONTH}[-/, ]+|{_MONTH}[- ]{_DAY}[-, ]+)(\d\d)(?![\d:])", re.IGNORECASE
)


def is_date(cell: str) -> bool:
    return bool(_MOMENT.fullmatch(cell))


def are_dates(cells: np.ndarray) -> bool:
    """Whether at least half of the cells that hold a value look like dates or times."""
    sample = [cell for cell in cells[:: -(-len(cells) // SAMPLE)] if cell.lower() not in ABSENT]
    found = sum(map(is_date, sample))
    return found > 0 and 2 * found >= len(sample)


def find_order(cells: Iterable[str]) -> tuple[DateOrder | None, str | None]:
    """The order in the first date that can be read in one way only; or else a date such as 01/02/2024."""
    doubtful = None
    for cell in cells:
        if found := _YEAR_LAST.search(cell):
            first, second = int(found[1]), int(found[3])
            if max(first, second) > 12 or found[2] == ".":  # nobody puts the month first between points
                return "month_first" if second > 12 else "day_first", None
            if first != second:
                doubtful = doubtful or cell
    return None, doubtful


def parse(cells: np.ndarray, order: DateOrder | None) -> np.ndarray:
    """NaN for what is no date. With no time zone it is in UTC, and a time alone is on the first day."""

    def year_first(found: re.Match[str]) -> str:
        month, day = found.group(1, 3) if order == "month_first" else found.group(3, 1)
        return f"{_full_year(found[4])}-{month:0>2}-{day:0>2}" if int(month) <= 12 else "no date"

    def unambiguous(cell: str) -> str | None:
        if not is_date(cell):
            return None
        if ":" in cell[:3]:
            return f"1970-01-01 {cell}"
        return _SHORT_YEAR.sub(
            lambda found: found[1] + _full_year(found[2]), _YEAR_LAST.sub(year_first, cell)
        )

    codes, distinct = pd.factorize(cells)
    with warnings.catch_warnings(action="ignore"):
        moments = pd.to_datetime(list(map(unambiguous, distinct)), format="mixed", utc=True, errors="coerce")
    return seconds(moments)[codes]


def seconds(moments: Any) -> np.ndarray:
    """Of pandas' moments in UTC."""
    return (moments.tz_localize(None).to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def cycles_in(moments: np.ndarray) -> tuple[Cycle, ...]:
    """The cycles that these seconds go round, and within which they differ."""
    known = moments[~np.isnan(moments)]
    days = np.ptp(known) / DAY if len(known) >= FEWEST_FOR_CYCLES else 0
    differ: dict[Cycle, bool] = {
        "day": days >= 2 and len(np.unique(known % DAY)) > 1,
        "week": days >= 14 and len(np.unique(known // DAY % 7)) > 1,
        "year": days >= 360 and np.ptp(np.cos(2 * np.pi * known / YEAR)) > 0.1,
    }
    return tuple(cycle for cycle in differ if differ[cycle])


def phases(moments: np.ndarray, cycle: Cycle) -> np.ndarray:
    """Features of the place in a cycle: 0 or 1 for each weekday, or two harmonics. All 0 for NaN."""
    if cycle == "week":
        return (moments[:, None] // DAY % 7 == np.arange(7)).astype(float)
    angles = 2 * np.pi * np.outer(moments / (DAY if cycle == "day" else YEAR) % 1, [1, 2])
    return np.nan_to_num(np.hstack([np.sin(angles), np.cos(angles)])).round(6)  # the same on any machine


def _full_year(year: str) -> str:
    """Two digits are from 1969 to 2068, as in POSIX."""
    return year if len(year) == 4 else ("19" if int(year) >= 69 else "20") + year
