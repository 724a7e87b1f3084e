"""Which of a table's columns are inputs, and whether each holds numbers, dates or categories."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np

from learnlab.data.causes import refuse_later
from learnlab.data.files import dates, numerals
from learnlab.data.files.labels import FEW, warn_of_twins
from learnlab.data.files.table import TextTable
from learnlab.data.reader import listed

log = logging.getLogger(__name__)

Kind = Literal["number", "date", "category"]
ID_ROWS, ID_SHARE = 20, 0.9  # text identifies rows if, of so many at least, this share are different

_IDENTIFIER = "leaving out %s, as only identifying rows (dataset.columns lists the inputs to use)"
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|index)|column 1|unnamed: 0)|.*[a-z](Id|ID)")
_COUNTER_NAME = re.compile(r"(?i)#|(.*[ _.]|row|s)?(no|nr|num|number|id)\.?|row|serial")
_TIME_NAME = re.compile(r"(?i)t|(.*[ _.-])?(time|year|month|week|day|hour|minute|second|age|step|epoch)s?")
_CODE = re.compile(r"[A-Za-z].*\d.*|\d+[A-Z]{1,2}")  # such as QX 1034 and 85123A


def kinds_of(
    table: TextTable, names: Sequence[str], categorical: Collection[str], chosen: bool
) -> dict[str, Kind]:
    """Unless the user has `chosen` the columns, those that are empty or only identify rows are left out."""
    kinds: dict[str, Kind] = {}
    remarks: dict[str, list[str]] = defaultdict(list)  # each with the columns that it applies to
    for name in names:
        if (held := table.holds(name)) and name not in categorical:
            if held == "number" and not chosen and _counts_rows(name, table.numbers(name), len(names)):
                remarks[_IDENTIFIER].append(name)
            else:
                kinds[name] = held
            continue
        cells = table.column(name)
        if not any(cells):
            if chosen:
                refuse_later(f"{table.source}, column {name!r}, is empty. List it in dataset.ignore.")
            remarks["leaving out %s, with no values"].append(name)
            continue
        kind, remark = kind_of(table, name, name in categorical)
        is_counter = (
            kind == "number"
            and all(map(str.isdecimal, cells))
            and _counts_rows(name, cells.astype(np.float64), len(names))
        )
        if not chosen and name not in categorical and (is_counter or identifies(name, cells, kind)):
            remark = _IDENTIFIER
        else:
            kinds[name] = kind
            if kind == "category":
                warn_of_twins(sorted(set(cells)), f"{table.source}, column {name!r}")
            elif kind == "number" and not chosen:
                remark = _doubt(cells)
        remarks[remark].append(name)
    for remark, columns in remarks.items():
        if remark:
            log.warning("%s: %s.", table.source, remark % listed(columns))
    return kinds


def kind_of(table: TextTable, name: str, is_categorical: bool) -> tuple[Kind, str]:
    """With what to say of the choice."""
    if is_categorical:
        return "category", ""
    cells = table.column(name)
    is_plain = numerals.is_plain(cells)
    if not is_plain and name not in table.nominal and dates.are_dates(cells):
        return "date", "reading %s as dates or times"
    if name in table.nominal or not (is_plain or numerals.is_numeric(cells)):
        return "category", "reading %s as categories"
    if _are_codes(cells, is_plain):
        return "category", "taking %s for codes, and so as categories"
    return "number", ""


def _are_codes(cells: np.ndarray, is_plain: bool) -> bool:
    """Whole numbers, of which some have leading zeros or stand among other codes."""
    if is_plain:
        return _are_digits(cells) and any(map(numerals.is_code, set(cells)))
    distinct = {cell for cell in set(cells) if cell.lower() not in numerals.ABSENT}
    others = [cell for cell in distinct if not cell.isdecimal()]
    if any(map(numerals.is_number, others)):
        return False
    if not others:
        return any(map(numerals.is_code, distinct))
    are_levels = len(distinct) <= min(FEW, len(cells) / 5)  # such as 0, 1, 2 and 3+
    return are_levels or 2 * sum(bool(_CODE.fullmatch(cell)) for cell in others) >= len(others)


def _are_digits(cells: np.ndarray) -> bool:
    return all(map(str.isdecimal, filter(None, cells)))


def identifies(name: str, cells: np.ndarray, kind: Kind) -> bool:
    if _ID_NAME.fullmatch(name) and len(set(cells)) == len(cells) and kind != "date":
        return kind == "category" or all(map(str.isdecimal, cells))
    return kind == "category" and len(cells) >= ID_ROWS and len(set(cells)) >= ID_SHARE * len(cells)


def _counts_rows(name: str, values: np.ndarray, inputs: int) -> bool:
    """Whether whole numbers that all differ are named as a counter, or fill most of their range.

    The order of a file can give its target away. A time, or a table's only input, is taken for a quantity.
    """
    if np.any(values % 1 != 0) or values.min() < 0 or len(np.unique(values)) < len(values):
        return False
    if _ID_NAME.fullmatch(name) or (_COUNTER_NAME.fullmatch(name) and len(values) >= ID_ROWS):
        return True
    is_quantity = inputs == 1 or _TIME_NAME.fullmatch(name)
    return not is_quantity and len(values) >= ID_ROWS and np.ptp(values) < 2 * len(values)


def _doubt(cells: np.ndarray) -> str:
    """Why a column of whole numbers may not hold quantities."""
    if not _are_digits(cells):
        return ""
    if any(map(numerals.is_code, set(cells))):
        return "using the column %s as numbers, though it looks like a code (dataset.categorical)"
    if len(cells) >= ID_ROWS and all(cells) and np.all(np.diff(cells.astype(np.float64)) == 1):
        return "using the column %s as numbers, though it counts the rows (dataset.ignore)"
    return ""
