"""`dataset=csv`: a table of numbers, dates and categories."""

import functools
import logging
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from learnlab.data.causes import all_causes, refuse_later
from learnlab.data.copies import copied_rows
from learnlab.data.dataset import Encoding, Stored
from learnlab.data.files import numerals
from learnlab.data.files.columns import kinds_of
from learnlab.data.files.dates import Cycle, cycles_in, phases
from learnlab.data.files.formats import from_frame, open_table
from learnlab.data.files.labels import FEW
from learnlab.data.files.layout import TARGET_NAMES
from learnlab.data.files.table import TextTable
from learnlab.data.files.units import find_unit
from learnlab.data.files.user import UserTables, warn_of_filling
from learnlab.data.reader import DateOrder, Decimal, Missing, Names, Reading, as_tuple, folded, listed, shown
from learnlab.data.sparse import Sparsity, is_sparse_better, stored_bytes
from learnlab.errors import Refusal

log = logging.getLogger(__name__)


class Columns(Encoding):
    """A number or a date is one feature. A category is one of several, all 0 for one that training lacked.

    The dates' places in their `cycles` come after all those.
    """

    kind: ClassVar[str] = "csv"
    options: ClassVar[tuple[str, ...]] = (
        *("encoding", "separator", "quotes", "decimal", "date_order", "header", "skip_lines", "missing"),
    )

    columns: tuple[str, ...]  # all of the training file's
    named: bool
    target: str | None = None
    inputs: tuple[str, ...]  # in the order of the features
    means: dict[str, float]  # of each input of numbers or dates
    categories: dict[str, tuple[str, ...]]  # of each other input
    encoding: str
    decimal: Decimal
    missing: Missing
    dates: tuple[str, ...] | None = None
    date_order: DateOrder | None = None
    cycles: dict[str, tuple[Cycle, ...]] | None = None  # of each date that has any
    units: dict[str, str] | None = None  # of each input whose numbers are written with one

    def defaults(self) -> dict[str, Any]:
        return {"encoding": self.encoding, "missing": "fill" if self.missing == "fill" else "refuse"}

    def indicators(self) -> np.ndarray:
        cyclic = sum(own.shape[1] for own in self._phases(lambda name: np.zeros(0)))
        return np.repeat([*(name in self.categories for name in self.inputs), False], [*self._widths, cyclic])

    def _phases(self, seconds: Callable[[str], np.ndarray]) -> list[np.ndarray]:
        return [phases(seconds(name), cycle) for name, own in (self.cycles or {}).items() for cycle in own]

    @functools.cached_property
    def _widths(self) -> list[int]:
        return [len(self.categories[name]) if name in self.categories else 1 for name in self.inputs]

    def __call__(self, raw: TextTable) -> Any:
        width, cyclic = len(self.indicators()), self._phases(raw.numbers)
        if self.sparse:
            from scipy import sparse

            x = self._sparse_rows(raw)
            return sparse.hstack([x, *map(sparse.csr_array, cyclic)], "csr") if cyclic else x
        raw.reading.require_room_for_arrays(
            8 * len(raw) * width,
            f"{raw.source}: {len(raw):,} rows of {width:,} features",
            "" if raw.reading.role == "predict" else "put columns of many categories in dataset.ignore",
        )
        x = np.zeros((len(raw), sum(self._widths)))
        if numeric := [name for name in self.inputs if name in self.means]:
            values = np.array([raw.numbers(name) for name in numeric]).T
            x[:, ~self.indicators()[: x.shape[1]]] = np.where(
                np.isnan(values), [self.means[n] for n in numeric], values
            )
        for name, start in zip(self.inputs, np.cumsum([0, *self._widths]), strict=False):
            if name in self.categories:
                codes = self._codes(raw, name)
                x[codes >= 0, start + codes[codes >= 0]] = 1
        return np.hstack([x, *cyclic]) if cyclic else x

    def _sparse_rows(self, raw: TextTable) -> Any:
        from scipy.sparse import csr_array

        shape = len(raw), len(self.inputs)
        size = stored_bytes(len(raw), math.prod(shape), 8)
        raw.reading.require_room_for_arrays(size, f"{raw.source}: {len(raw):,} sparse rows")
        columns, values = np.tile(np.cumsum([0, *self._widths[:-1]]), (len(raw), 1)), np.empty(shape)
        for place, name in enumerate(self.inputs):
            if name in self.categories:
                codes = self._codes(raw, name)
                columns[:, place] += np.maximum(codes, 0)
                values[:, place] = codes >= 0
            else:
                numbers = raw.numbers(name)
                values[:, place] = np.where(np.isnan(numbers), self.means[name], numbers)
        kept = values != 0
        ends = np.concatenate([[0], np.cumsum(kept.sum(axis=1))])
        return csr_array((values[kept], columns[kept], ends), (len(raw), sum(self._widths)))

    def new_inputs(self, source: Any, reading: Reading) -> Any:
        with all_causes():
            if isinstance(source, Path):
                known = {value for values in self.categories.values() for value in values}
                table = open_table(source, reading, self.inputs if self.named else (), known)
            else:
                table = from_frame(pd.DataFrame(source), reading)
            orders = [self.columns, [name for name in self.columns if name != self.target], self.inputs]
            dates = self.dates or ()
            table = table.aligned(self.inputs, orders, self.named).without_units(self.units or {})
            table = table.with_decimal([name for name in self.means if name not in dates], self.decimal)
            table.read_dates(dates, self.date_order)
            absent = {name: table.absent(name, name in self.means) for name in self.inputs}
            for name in absent if reading.missing != "fill" else ():
                table.refuse_absent(absent[name], name, "Give it, or set missing=fill.")
        warn_of_filling(table.source, absent)
        return self(table)

    def _codes(self, table: TextTable, name: str) -> np.ndarray:
        """A category matches as it is spelled, else in another letter case, else by its value as a number."""
        numbers = {value: number for number, value in enumerate(self.categories[name])}
        loosely = {folded(value): number for value, number in numbers.items()}
        by_value = {self._value(value, "point"): number for value, number in numbers.items()}
        rows, distinct = pd.factorize(table.column(name))

        def code(cell: str) -> int:
            by_number = by_value.get(self._value(cell, table.mark), -1)
            return numbers.get(cell, loosely.get(folded(cell), by_number))

        codes = np.array(list(map(code, distinct)))
        if unknown := [value for value in distinct[codes < 0] if value]:
            log.warning(
                "%s, column %r: training had no %s, so they count as no category.",
                *(table.source, name, listed(unknown)),
            )
        return codes[rows]

    def _value(self, cell: str, mark: str) -> str:
        """Equal for 7, 7.0 and 007."""
        return numerals.plainest(cell.lstrip("0") or "0" if cell.isdecimal() else cell, mark)


class Csv(UserTables):
    decimal: Decimal = "auto"
    date_order: DateOrder | None = None
    columns: Names | None = None
    ignore: Names = ()
    categorical: Names = ()
    sparse: Sparsity = "auto"

    _kinds_of = staticmethod(kinds_of)

    @all_causes()
    def read(self) -> Stored:
        (path, reading), *test = self.sources()
        table = self.open_table(path, reading, [self.target] if self.target else ())
        target = self._target(table)
        names = self._input_names(table, target)
        table, units = self._without_units(table, names, target)
        kinds = self._kinds_of(table, names, set(self._named(table, "categorical")), bool(self.columns))
        if not kinds:
            raise Refusal(f"{table.source} has no column left as an input. List some in dataset.columns.")
        units = {name: unit for name, unit in units.items() if name in kinds or name == target}
        inputs, dates = tuple(kinds), tuple(name for name in kinds if kinds[name] == "date")
        numeric = {name: kind != "category" for name, kind in kinds.items()}
        if target is not None:
            numeric[target] = self.target_is_numeric(table, target)
        numbers = [name for name in numeric if numeric[name] and kinds.get(name) != "date"]
        tables = [table.with_decimal(numbers)]
        decimal, order = tables[0].reading.decimal, tables[0].read_dates(dates)
        for path, reading in test:
            other = self.open_table(path, reading, list(numeric) if table.named else ())
            other = other.aligned(list(numeric), [table.names], table.named).without_units(units)
            tables.append(other.with_decimal(numbers, decimal))
            tables[-1].read_dates(dates, order)
        tables = [self.complete_rows(each, target, numeric) for each in tables]

        def fit(train: TextTable) -> Columns:
            categories = {name: _categories(train, name) for name in inputs if not numeric[name]}
            width = len(inputs) - len(categories) + sum(map(len, categories.values()))
            is_sparse = is_sparse_better(self.sparse, len(train), width, len(train) * len(inputs))
            cycles = {name: own for name in dates if (own := cycles_in(train.numbers(name)))}
            return Columns(
                columns=table.names,
                named=table.named,
                target=target,
                inputs=inputs,
                means=_means(train, [name for name in inputs if numeric[name]]),
                categories=categories,
                sparse=is_sparse or None,
                encoding=self.encoding,
                decimal=decimal,
                missing=self.missing,
                dates=dates or None,
                date_order=order,
                cycles=cycles or None,
                units={name: unit for name, unit in units.items() if name != target} or None,
            )

        if target is None:
            return self.unlabelled(tables, fit)
        stored, rows = self.labelled_tables(tables, target, numeric[target], fit), tables[0]
        if not self.groups_copies:
            return stored
        x = [rows.numbers(name) if numeric[name] else pd.factorize(rows.column(name))[0] for name in inputs]
        return stored._replace(groups=copied_rows(np.column_stack(x), stored.train.y, rows.source))

    def _without_units(
        self, table: TextTable, names: list[str], target: str | None
    ) -> tuple[TextTable, dict[str, str]]:
        """Find the columns' units, and take them off. A target of a few labels, such as 4G, keeps its own."""
        skipped = {*self._named(table, "categorical"), *table.nominal, *table.typed}
        if target and target not in skipped and self.chosen_task() != "regression":
            cells = table.column(target)
            if self.chosen_task() or (len(set(cells)) <= FEW and not numerals.is_numeric(cells)):
                skipped.add(target)
        units, mixed = dict[str, str](), []
        for name in filter(None, [*names, target]):
            unit, rows = (None, []) if name in skipped else find_unit(table.column(name))
            if rows:
                mixed.append(name)
                examples = ", ".join(f"{shown(table.column(name)[r])} on line {table.lines[r]}" for r in rows)
                refuse_later(
                    f"{table.source}, column {name!r}, mixes units: {examples}. Convert them to one, or list "
                    "the column in dataset.categorical."
                )
            units |= {name: unit} if unit else {}
        if units and not mixed:
            log.warning(
                "%s: reading %s as numbers, in %s.", table.source, listed(units), listed(units.values())
            )
        return table.without_units(units | dict.fromkeys(mixed)), units

    def _named(self, table: TextTable, key: str) -> list[str]:
        return [table.find(name, f"dataset.{key}") for name in as_tuple(getattr(self, key) or ())]

    def _target(self, table: TextTable) -> str | None:
        """For a model that takes no labels, the target must be named as one, or be last and hold text."""
        ignored = set(self._named(table, "ignore"))
        candidates = [name for name in table.names if name not in ignored]
        if self._use == "unlabelled" and self.target is None and candidates:
            is_named = any(own in candidates for name in TARGET_NAMES for own in table.matches(name))
            is_input = candidates[-1] in self._named(table, "categorical")
            if self.columns or (
                not is_named and (is_input or numerals.is_numeric(table.column(candidates[-1])))
            ):
                return None
        return self.find_target(table, candidates)

    def _input_names(self, table: TextTable, target: str | None) -> list[str]:
        chosen, ignored, categorical = (self._named(table, k) for k in ("columns", "ignore", "categorical"))
        if target in chosen + ignored + categorical:
            raise Refusal(
                f"{target!r} is the target, so it cannot be in dataset.columns, dataset.ignore or "
                "dataset.categorical. If it holds classes, set dataset.task=classification."
            )
        left_out = {target, *ignored}
        names = [name for name in chosen or table.names if name not in left_out]
        if both := sorted({*chosen, *categorical} - set(names)):
            refuse_later(f"{both[0]!r} is both used and left out: see dataset.columns and dataset.ignore.")
        return names


def _categories(train: TextTable, name: str) -> tuple[str, ...]:
    return tuple(sorted({numerals.plainest(cell, train.mark) for cell in set(train.column(name)) - {""}}))


def _means(train: TextTable, names: list[str]) -> dict[str, float]:
    values = np.array([train.numbers(name) for name in names]).reshape(len(names), len(train))
    values[np.isnan(values).all(axis=1)] = 0
    return dict(zip(names, np.nanmean(values, axis=1).tolist(), strict=True))
