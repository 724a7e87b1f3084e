"""Numbers that are written with a unit, a currency or a percent sign."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from learnlab.data.files import numerals
from learnlab.data.files.labels import FEW

_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽]|USD|EUR|GBP|JPY|CHF|CAD|AUD|INR|CNY)"
_AMOUNT = re.compile(
    rf"(?P<sign>[+\-\u2212]?)\s*(?P<before>{_CURRENCY})?\s*"
    r"(?P<number>[+\-\u2212]?[.,]?\d(?:[\d.,'\u2019\s]*\d)?)"
    rf"(?P<after>\s*(?:%|{_CURRENCY}|(?:[^\W\d_]|°)(?:[^\W\d_]|[/. ])*[23]?))?"
)
# Without a space before them, other letters are taken for part of a code, as in 12B.
_SYMBOLS = re.compile(rf"%|{_CURRENCY}|[kcm]?[mgl]|lbs?|oz|ft|in|mi|m?s|min|h|°[CF]|[KMGT]B")


def _parts(cell: str) -> tuple[str, str] | None:
    """The number and the unit, which is empty for a bare number. Brackets are an accountant's minus."""
    if numerals.is_number(cell):
        return cell, ""
    is_negative = cell.startswith("(") and cell.endswith(")")
    found = _AMOUNT.fullmatch(cell[1:-1] if is_negative else cell)
    if not found or not numerals.is_number(found["number"]) or numerals.is_code(found["number"]):
        return None
    unit = " ".join(filter(None, (found["before"], (found["after"] or "").strip())))
    singular = unit.removesuffix("s") if len(unit) > 2 else unit
    return (("-" if is_negative else found["sign"]) + found["number"], singular) if unit else None


def find_unit(cells: np.ndarray) -> tuple[str | None, list[int]]:
    """A column's commonest unit, and the first row of each unit if it has several.

    There is none where most cells are no amounts, or where mixed endings look like codes or a few levels.
    """
    sample = [cell for cell in cells[:: -(-len(cells) // 200)] if cell.lower() not in numerals.ABSENT]
    if 2 * sum(bool(own and own[1]) for own in map(_parts, sample)) <= len(sample):
        return None, []
    counts, firsts, spaced = Counter[str](), dict[str, str](), set()
    for cell, count in Counter(cells).items():
        if (own := _parts(cell)) and own[1]:
            counts[own[1]] += count
            firsts.setdefault(own[1], cell)
            spaced |= {own[1]} if " " in cell or _SYMBOLS.fullmatch(own[1]) else set()
    unit, distinct = counts.most_common(1)[0][0], set(cells)
    are_levels = len(distinct) <= min(FEW, len(cells) / 5)
    is_whole = all(_parts(cell) or cell.lower() in numerals.ABSENT for cell in distinct)
    if len(counts) == 1 and is_whole:
        return unit, []
    if are_levels or unit not in spaced or len(counts) > FEW // 4:
        return None, []
    return unit, [int(np.argmax(cells == cell)) for cell in firsts.values()] if len(counts) > 1 else []


def without_unit(cells: np.ndarray, unit: str | None) -> np.ndarray:
    """Cells in another unit stay as they are. With None, every unit is taken off."""
    codes, distinct = pd.factorize(cells)
    bare = [own[0] if (own := _parts(cell)) and unit in (own[1], None) else cell for cell in distinct]
    return np.array(bare, object)[codes]
