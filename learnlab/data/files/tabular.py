"""`dataset=csv`: a table of numbers and categories."""

import logging
import re
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from learnlab.data.dataset import Encoding, Stored
from learnlab.data.files import numerals
from learnlab.data.files.labels import warn_of_twins
from learnlab.data.files.layout import read_table
from learnlab.data.files.table import TextTable, from_frame
from learnlab.data.files.user import UserTables
from learnlab.data.reading import Decimal, Missing, Names, Reading, as_tuple, folded, listed
from learnlab.errors import Refusal

log = logging.getLogger(__name__)

_ID_NAME = re.compile(r"(?i:(.*[ _.-])?(id|index)|column 1|unnamed: 0)|.*[a-z](Id|ID)")
ID_ROWS, ID_SHARE = 20, 0.9  # text identifies rows if, of so many at least, this share are different


class Columns(Encoding):
    """A number is one feature. A category is one of several, all 0 for a category that training lacked."""

    kind: ClassVar[str] = "csv"
    options: ClassVar[tuple[str, ...]] = (
        *("encoding", "separator", "quotes", "decimal", "header", "skip_lines", "missing"),
    )

    columns: tuple[str, ...]  # all of the training file's
    named: bool
    target: str
    inputs: tuple[str, ...]  # in the order of the features
    means: dict[str, float]  # of each numeric input
    categories: dict[str, tuple[str, ...]]  # of each other input
    encoding: str
    decimal: Decimal
    missing: Missing

    def defaults(self) -> dict[str, Any]:
        return {"encoding": self.encoding, "missing": "fill" if self.missing == "fill" else "refuse"}

    def __call__(self, raw: TextTable) -> np.ndarray:
        widths = [len(self.categories[name]) if name in self.categories else 1 for name in self.inputs]
        raw.reading.require_room(
            8 * len(raw) * sum(widths),
            f"{raw.source}: {len(raw):,} rows of {sum(widths):,} features",
            "" if raw.reading.role == "predict" else "put columns of many categories in dataset.ignore",
        )
        x = np.zeros((len(raw), sum(widths)))
        for name, start in zip(self.inputs, np.cumsum([0, *widths]), strict=False):
            if name in self.means:
                x[:, start] = np.nan_to_num(raw.numbers(name), nan=self.means[name])
            else:
                codes = self._codes(raw, name)
                x[codes >= 0, start + codes[codes >= 0]] = 1
        return x

    def new_inputs(self, source: Any, reading: Reading) -> np.ndarray:
        if isinstance(source, Path):
            known = {value for values in self.categories.values() for value in values}
            table = read_table(source, reading, self.inputs if self.named else (), known)
        else:
            table = from_frame(pd.DataFrame(source), reading)
        orders = [self.columns, [name for name in self.columns if name != self.target], self.inputs]
        table = table.aligned(self.inputs, orders, self.named).with_decimal(list(self.means), self.decimal)
        for name in self.inputs:
            absent = table.absent(name, name in self.means)
            if reading.missing != "fill":
                table.refuse_absent(absent, name, "Give it, or set missing=fill.")
            elif absent.any():
                log.warning("%s: filling %d missing values of %r.", table.source, absent.sum(), name)
        return self(table)

    def _codes(self, table: TextTable, name: str) -> np.ndarray:
        numbers = {value: number for number, value in enumerate(self.categories[name])}
        loosely = {folded(value): number for value, number in numbers.items()}
        rows, distinct = pd.factorize(table.column(name))
        codes = np.array([numbers.get(value, loosely.get(folded(value), -1)) for value in distinct])
        if unknown := [value for value in distinct[codes < 0] if value]:
            log.warning(
                "%s, column %r: training had no %s, so they count as no category.",
                *(table.source, name, listed(unknown)),
            )
        return codes[rows]


class Csv(UserTables):
    decimal: Decimal = "auto"
    columns: Names | None = None
    ignore: Names = ()
    categorical: Names = ()

    def read(self) -> Stored:
        (path, reading), *test = self.sources()
        table = read_table(path, reading, [self.target] if self.target else ())
        ignored = self._named(table, "ignore")
        target = self.find_target(table, [name for name in table.names if name not in ignored])
        numeric = self._inputs(table, target)
        inputs = tuple(numeric)
        numeric[target] = self.target_is_numeric(table, target)
        numbers = [name for name in numeric if numeric[name]]
        tables = [table.with_decimal(numbers)]
        decimal = tables[0].reading.decimal
        for path, reading in test:
            other = read_table(path, reading, list(numeric) if table.named else ())
            other = other.aligned(list(numeric), [table.names], table.named)
            tables.append(other.with_decimal(numbers, decimal))
        tables = [self.complete_rows(each, target, numeric) for each in tables]

        def fit(train: TextTable) -> Columns:
            return Columns(
                columns=table.names,
                named=table.named,
                target=target,
                inputs=inputs,
                means={name: _mean(train, name) for name in inputs if numeric[name]},
                categories={
                    name: tuple(sorted(set(train.column(name)) - {""}))
                    for name in inputs
                    if not numeric[name]
                },
                encoding=self.encoding,
                decimal=decimal,
                missing=self.missing,
            )

        return self.labelled_tables(tables, target, numeric[target], fit)

    def _named(self, table: TextTable, key: str) -> list[str]:
        return [table.find(name, f"dataset.{key}") for name in as_tuple(getattr(self, key) or ())]

    def _inputs(self, table: TextTable, target: str) -> dict[str, bool]:
        """The input columns, and whether each is numeric."""
        chosen, ignored, categorical = (self._named(table, k) for k in ("columns", "ignore", "categorical"))
        if target in chosen + ignored + categorical:
            raise Refusal(
                f"{target!r} is the target, so it cannot be in dataset.columns, dataset.ignore or "
                "dataset.categorical. If it holds classes, set dataset.task=classification."
            )
        names = [name for name in chosen or table.names if name != target and name not in ignored]
        for name in sorted({*chosen, *categorical} - set(names)):
            raise Refusal(f"{name!r} is both used and left out: see dataset.columns and dataset.ignore.")
        numeric = {}
        for name in names:
            cells = table.column(name)
            if not any(cells):
                raise Refusal(f"{table.source}, column {name!r}, is empty. List it in dataset.ignore.")
            is_numeric = name not in categorical and numerals.is_numeric(cells)
            if not chosen and name not in categorical and _identifies(name, cells, is_numeric):
                log.warning(
                    "%s: leaving out the column %r, which only identifies rows (to use it, list the inputs "
                    "in dataset.columns).",
                    *(table.source, name),
                )
                continue
            numeric[name] = is_numeric
            if not is_numeric:
                warn_of_twins(sorted(set(cells)), f"{table.source}, column {name!r}")
            elif not chosen and (doubt := _doubt(cells)):
                log.warning("%s: using the column %r as numbers, though %s.", table.source, name, doubt)
        if not numeric:
            raise Refusal(f"{table.source} has no column left as an input. List some in dataset.columns.")
        if inferred := [name for name in numeric if not numeric[name] and name not in categorical]:
            log.warning("%s: reading %s as categories.", table.source, listed(inferred))
        return numeric


def _identifies(name: str, cells: np.ndarray, is_numeric: bool) -> bool:
    if _ID_NAME.fullmatch(name) and len(set(cells)) == len(cells):
        return not is_numeric or all(map(str.isdecimal, cells))
    return not is_numeric and len(cells) >= ID_ROWS and len(set(cells)) >= ID_SHARE * len(cells)


def _doubt(cells: np.ndarray) -> str | None:
    """Why a column of whole numbers may not hold quantities."""
    if not "".join(cells).isdecimal():
        return None
    if code := next((cell for cell in set(cells) if len(cell) > 1 and cell[0] == "0"), None):
        return f"{code} looks like a code (dataset.categorical)"
    if len(cells) >= ID_ROWS and all(cells) and np.all(np.diff(cells.astype(np.float64)) == 1):
        return "it counts the rows (dataset.ignore)"
    return None


def _mean(train: TextTable, name: str) -> float:
    values = train.numbers(name)
    if np.isnan(values).all():
        raise Refusal(f"{train.source}, column {name!r}, has no training values. List it in dataset.ignore.")
    return float(np.nanmean(values))
