"""A table of text cells, which knows where each came from."""

import dataclasses
import functools
import logging
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from learnlab.data.causes import refuse_later
from learnlab.data.files import dates, numerals, units
from learnlab.data.reader import DateOrder, Reading, folded, listed, shown
from learnlab.errors import Refusal, suggest

log = logging.getLogger(__name__)

MOST_SKIPPED = 20


@dataclasses.dataclass(frozen=True)
class TextTable:
    source: str  # the file, for messages
    names: tuple[str, ...]  # a column that has none is called by its position, from 1
    named: bool  # whether there was a header
    cells: np.ndarray  # of str, stripped: (rows, columns)
    lines: np.ndarray  # each row's line in the file
    reading: Reading
    separator: str | None  # None for a table that came from no delimited file
    nominal: frozenset[str] = frozenset()  # the columns that the file itself declares to be categories
    # A DataFrame's columns of numbers or dates, as it holds them. Their `cells` are left empty.
    typed: dict[str, pd.Series] = dataclasses.field(default_factory=dict)
    _numbers: dict[str, np.ndarray] = dataclasses.field(default_factory=dict, init=False)  # parsed so far

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, rows: np.ndarray) -> Self:
        typed = {name: column.iloc[rows] for name, column in self.typed.items()}
        part = dataclasses.replace(self, cells=self.cells[rows], lines=self.lines[rows], typed=typed)
        part._numbers.update({name: values[rows] for name, values in self._numbers.items()})
        return part

    def column(self, name: str) -> np.ndarray:
        return spelled(self.typed[name]) if name in self.typed else self.cells[:, self._positions[name]]

    def holds(self, name: str) -> Literal["number", "date"] | None:
        """What a typed column does."""
        if name not in self.typed:
            return None
        return "date" if self.typed[name].dtype.kind == "M" else "number"

    def without_units(self, found: Mapping[str, str | None]) -> Self:
        """With these columns' units taken off their cells."""
        if not (found := {name: unit for name, unit in found.items() if name not in self.typed}):
            return self
        cells = self.cells.copy()
        for name, unit in found.items():
            cells[:, self._positions[name]] = units.without_unit(self.column(name), unit)
        return dataclasses.replace(self, cells=cells)

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @functools.cached_property
    def _alike(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.names:
            found.setdefault(folded(name), []).append(name)
        return found

    def where(self, row: int, name: str) -> str:
        return f"{self.source}, {'line' if self.separator else 'row'} {self.lines[row]}, column {shown(name)}"

    def matches(self, name: str) -> list[str]:
        """The columns of exactly this name or, failing that, of this name in another case or spacing."""
        return [name] if name in self._positions else self._alike.get(folded(name), [])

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
            positions = [self._positions[own[0]] for own in found]
        else:
            order = next((order for order in orders if len(order) == len(self.names)), None)
            if order is None:
                raise Refusal(
                    f"{self.source} has {len(self.names)} columns, which cannot be matched by name. "
                    f"It needs {len(orders[-1])}, in this order: {listed(orders[-1])}."
                )
            if by_name and len(order) > 1:
                log.warning("%s has no header, so its columns are taken as %s.", self.source, listed(order))
            places = {name: position for position, name in enumerate(order)}
            positions = [places[name] for name in wanted]
        renamed = zip(wanted, (self.names[position] for position in positions), strict=True)
        typed = {new: self.typed[old] for new, old in renamed if old in self.typed}
        return dataclasses.replace(self, names=tuple(wanted), cells=self.cells[:, positions], typed=typed)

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
                mark = "comma" if "," in doubtful else "point"
                refuse_later(
                    f"{self.where(list(self.column(name)).index(doubtful), name)}: {doubtful} may have "
                    f"decimals or thousands, and no other cell tells which. Set {key}=point or {key}=comma."
                )
        decimal: Any = mark or "auto"
        return dataclasses.replace(self, reading=dataclasses.replace(self.reading, decimal=decimal))

    @property
    def mark(self) -> str:
        return "comma" if self.reading.decimal == "comma" else "point"

    def numbers(self, name: str, remedy: str = "") -> np.ndarray:
        """A column's values, with NaN where one is absent. Any other cell that is no number is refused."""
        if name in self._numbers:
            return self._numbers[name]
        if self.holds(name) == "number":
            return self.typed[name].to_numpy(np.float64, na_value=np.nan)
        cells = self.column(name)
        values = numerals.parse(cells, self.mark)
        odd = np.flatnonzero(~(np.abs(values) <= numerals.LARGEST)).tolist()
        if wrong := [row for row in odd if cells[row].lower() not in numerals.ABSENT]:
            refuse_later(self._no_number(wrong, name, values[wrong[0]], remedy))
            values[wrong] = 0
        self._numbers[name] = values
        return values

    def _no_number(self, rows: list[int], name: str, value: float, remedy: str) -> str:
        cell = self.column(name)[rows[0]]
        start = f"{self.where(rows[0], name)}: {shown(cell)}"
        if not np.isnan(value):
            return f"{start} is too large. Rescale the column."
        if numerals.is_number(cell):
            return (
                f"{start} is not a number with a decimal {self.mark}. Use one mark throughout, and set "
                f"{self.reading.key('decimal')}."
            )
        if rows[0] == 0 and not self.named and self.separator:
            remedy = f" If this line is the header, set {self.reading.key('header')}={self.lines[0]}."
        return f"{start} is not a number{_nor_more(rows)}. Correct it{self.or_skip(*rows)}.{remedy}"

    def read_dates(self, names: Sequence[str], usual: DateOrder | None = None) -> DateOrder | None:
        """Have `numbers` give these columns' seconds. `usual` is the order where the cells do not tell."""
        key, order = self.reading.key("date_order"), self.reading.date_order
        for name in (name for name in names if self.holds(name) == "date"):
            self._numbers[name] = dates.seconds(pd.to_datetime(self.typed[name], utc=True).array)
        names = [name for name in names if self.holds(name) != "date"]
        if order is None:
            order, doubtful = dates.find_order(cell for name in names for cell in self.column(name))
            order = order or usual
            if doubtful and not order:
                name = next(name for name in names if doubtful in self.column(name))
                refuse_later(
                    f"{self.where(list(self.column(name)).index(doubtful), name)}: {doubtful} may begin with "
                    f"the day or the month, and no cell tells. Set {key}=day_first or {key}=month_first."
                )
        for name in names:
            cells = self.column(name)
            values = self._numbers[name] = dates.parse(cells, order)
            odd = np.flatnonzero(np.isnan(values)).tolist()
            if wrong := [row for row in odd if cells[row].lower() not in numerals.ABSENT]:
                refuse_later(
                    f"{self.where(wrong[0], name)}: {shown(cells[wrong[0]])} is not a date or a time"
                    f"{_nor_more(wrong)}. Check {key}, or correct it{self.or_skip(*wrong)}."
                    + " A column of names goes in dataset.categorical."
                    * (self.reading.role == "train")
                )
        return order

    def absent(self, name: str, numeric: bool, remedy: str = "") -> np.ndarray:
        return np.isnan(self.numbers(name, remedy)) if numeric else self.column(name) == ""

    def refuse_absent(self, absent: np.ndarray, name: str, remedy: str) -> None:
        if absent.any():
            more = f", as in {absent.sum() - 1:,} more of its rows" if absent.sum() > 1 else ""
            refuse_later(f"{self.where(int(absent.argmax()), name)}: the value is missing{more}. {remedy}")

    def or_skip(self, *rows: int) -> str:
        return or_skip(self.reading, self.lines[list(rows)].tolist()) if self.separator else ""


def spelled(column: pd.Series | pd.Index) -> np.ndarray:
    """The cells that a CSV file would have for these values."""

    def cell(value: Any) -> str:
        if isinstance(value, float | np.floating):
            return repr(float(value)).removesuffix(".0")
        return unicodedata.normalize("NFC", str(value)).strip()

    if isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype):  # each distinct value once
        codes, values = pd.factorize(column)
        return np.array([*map(cell, values), ""], object)[codes]  # a missing value's code is -1
    return np.where(pd.isna(column), "", np.frompyfunc(cell, 1, 1)(column.to_numpy(object)))


def or_skip(reading: Reading, lines: Sequence[int]) -> str:
    """The end of a remedy. There is none for more lines than anyone would list."""
    if len(lines) > MOST_SKIPPED:
        return ""
    rows = "rows" if len(lines) > 1 else "row"
    return f", or leave the {rows} out with '{reading.key('skip_lines')}=[{','.join(map(str, lines))}]'"


def _nor_more(rows: Sequence[int]) -> str:
    return f", nor are {len(rows) - 1:,} more of its cells" if len(rows) > 1 else ""
