"""A table of text cells, which knows where each came from."""

import dataclasses
import logging
import unicodedata
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from learnlab.data.files import numerals
from learnlab.data.reading import Reading, folded, listed, shown
from learnlab.errors import Refusal, suggest

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class TextTable:
    source: str  # the file, for messages
    names: tuple[str, ...]  # a column that has none is called by its position, from 1
    named: bool  # whether there was a header
    cells: np.ndarray  # of str, stripped: (rows, columns)
    lines: np.ndarray  # each row's line in the file
    reading: Reading
    separator: str | None  # None for a table that came from no file
    _numbers: dict[str, np.ndarray] = dataclasses.field(default_factory=dict, init=False)  # parsed so far

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, rows: np.ndarray) -> Self:
        part = dataclasses.replace(self, cells=self.cells[rows], lines=self.lines[rows])
        part._numbers.update({name: values[rows] for name, values in self._numbers.items()})
        return part

    def column(self, name: str) -> np.ndarray:
        return self.cells[:, self.names.index(name)]

    def where(self, row: int, name: str) -> str:
        return f"{self.source}, {'line' if self.separator else 'row'} {self.lines[row]}, column {shown(name)}"

    def matches(self, name: str) -> list[str]:
        """The columns of exactly this name or, failing that, of this name in another case or spacing."""
        return [name] if name in self.names else [own for own in self.names if folded(own) == folded(name)]

    def find(self, name: str, key: str) -> str:
        """The column that the setting `key` means by a name or a position."""
        found = self.matches(name)
        if not found and name.isdecimal() and 1 <= int(name) <= len(self.names):
            return self.names[int(name) - 1]
        if len(found) == 1:
            return found[0]
        hint = suggest(name, found or self.names[:50])
        if not self.named:
            hint = (
                f"It seems to have no header: give a position from 1 to {len(self.names)}, "
                f"or the header's line as {self.reading.key('header')}."
            )
        raise Refusal(f"{key}={name} does not name one column of {self.source}. {hint}")

    def aligned(self, wanted: Sequence[str], orders: Sequence[Sequence[str]], by_name: bool) -> Self:
        """The `wanted` columns of another table: by name, or else by the one of `orders` that is as wide."""
        if by_name and self.named:
            found = [self.matches(name) for name in wanted]
            if lacking := [name for name, own in zip(wanted, found, strict=True) if len(own) != 1]:
                raise Refusal(
                    f"{self.source} lacks a column that the model was trained on: {listed(lacking)}. "
                    f"Its columns are {listed(self.names)}."
                )
            positions = [self.names.index(own[0]) for own in found]
        else:
            order = next((order for order in orders if len(order) == len(self.names)), None)
            if order is None:
                raise Refusal(
                    f"{self.source} has {len(self.names)} columns, which cannot be matched by name. "
                    f"It needs {len(orders[-1])}, in this order: {listed(orders[-1])}."
                )
            if by_name and len(order) > 1:
                log.warning("%s has no header, so its columns are taken as %s.", self.source, listed(order))
            positions = [order.index(name) for name in wanted]
        return dataclasses.replace(self, names=tuple(wanted), cells=self.cells[:, positions])

    def with_decimal(self, numeric: Sequence[str], usual: str = "auto") -> Self:
        """Settle the decimal mark. `usual`, that of the training file, decides where the cells do not."""
        if self.reading.decimal != "auto":
            return self
        key = self.reading.key("decimal")
        mark, doubtful = numerals.find_mark(self.column(name) for name in numeric)
        if mark == "comma":
            log.warning("%s: reading decimal commas, as in 1,5 (%s).", self.source, key)
        elif doubtful:
            if "." in doubtful and (self.separator == "," or (self.separator != ";" and usual != "comma")):
                mark = "point"
            elif usual != "auto":
                mark = usual
                log.warning("%s: reading %s with a decimal %s (%s).", self.source, doubtful, mark, key)
            else:
                name = next(name for name in numeric if doubtful in self.column(name))
                raise Refusal(
                    f"{self.where(list(self.column(name)).index(doubtful), name)}: {doubtful} may have "
                    f"decimals or thousands, and no other cell tells which. Set {key}=point or {key}=comma."
                )
        decimal: Any = mark or "auto"
        return dataclasses.replace(self, reading=dataclasses.replace(self.reading, decimal=decimal))

    def numbers(self, name: str, remedy: str = "") -> np.ndarray:
        """A column's values, with NaN where one is absent. Any other cell that is no number is refused."""
        if name in self._numbers:
            return self._numbers[name]
        cells, mark = self.column(name), "comma" if self.reading.decimal == "comma" else "point"
        values = numerals.parse(cells, mark)
        for row in np.flatnonzero(~(np.abs(values) <= numerals.LARGEST)).tolist():
            cell = cells[row]
            if cell.lower() in numerals.ABSENT:
                continue
            if not np.isnan(values[row]):
                raise Refusal(f"{self.where(row, name)}: {shown(cell)} is too large. Rescale the column.")
            if numerals.is_number(cell):
                raise Refusal(
                    f"{self.where(row, name)}: {shown(cell)} is not a number with a decimal {mark}. "
                    f"Use one mark throughout, and name it in {self.reading.key('decimal')}."
                )
            if row == 0 and not self.named and self.separator:
                remedy = f" If this line is the header, set {self.reading.key('header')}={self.lines[0]}."
            raise Refusal(
                f"{self.where(row, name)}: {shown(cell)} is not a number. "
                f"Correct it{self.or_skip(row)}.{remedy}"
            )
        self._numbers[name] = values
        return values

    def absent(self, name: str, numeric: bool, remedy: str = "") -> np.ndarray:
        return np.isnan(self.numbers(name, remedy)) if numeric else self.column(name) == ""

    def refuse_absent(self, absent: np.ndarray, name: str, remedy: str) -> None:
        for row in np.flatnonzero(absent)[:1]:
            more = f", as in {absent.sum() - 1:,} more of its rows" if absent.sum() > 1 else ""
            raise Refusal(f"{self.where(row, name)}: the value is missing{more}. {remedy}")

    def or_skip(self, row: int) -> str:
        key = self.reading.key("skip_lines")
        return f", or leave the row out with '{key}=[{self.lines[row]}]'" if self.separator else ""


def from_frame(frame: pd.DataFrame, reading: Reading) -> TextTable:
    """A DataFrame as the table that its CSV file would give."""

    def spelled(value: Any) -> str:
        if isinstance(value, float | np.floating):
            return repr(float(value)).removesuffix(".0")
        return unicodedata.normalize("NFC", str(value)).strip()

    if frame.empty:
        raise Refusal("The inputs hold no examples.")
    names = tuple(spelled(name) for name in frame.columns)
    if len(set(names)) < len(names):
        raise Refusal(f"The DataFrame has two columns of one name, among {listed(names)}.")
    cells = np.frompyfunc(spelled, 1, 1)(frame.to_numpy(object))
    cells[frame.isna().to_numpy()] = ""
    named = not isinstance(frame.columns, pd.RangeIndex)
    reading = dataclasses.replace(reading, decimal="point")
    return TextTable("The DataFrame", names, named, cells, np.arange(len(cells)) + 1, reading, None)
