"""The bases of the datasets that read a user's own files."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from learnlab.data.conditioning import (
    USUAL_SCALES,
    with_target_in_range,
    with_unstretched_categories,
    without_offsets,
)
from learnlab.data.dataset import Data, Dataset, Encoding, Split, Stored, Use
from learnlab.data.files import numerals
from learnlab.data.files.formats import open_table
from learnlab.data.files.labels import Task, class_labels, infer_task, lacks_label
from learnlab.data.files.layout import TARGET_NAMES
from learnlab.data.files.table import TextTable
from learnlab.data.reader import MAX_GB, Header, Missing, Names, Reading, Separator, as_tuple, listed
from learnlab.errors import Refusal
from learnlab.settings import Auto, Count, Positive

log = logging.getLogger(__name__)

LARGE_TARGET = 100  # default learning rates suit targets of about 1


class UserFiles(Dataset):
    path: str
    test_path: str | None = None
    scale_target: bool | Auto = "auto"
    max_gb: Positive = MAX_GB
    find_copies: bool = True
    _use: Use = "other"

    def for_use(self, use: Use) -> Self:
        return dataclasses.replace(self, _use=use)

    @property
    def groups_copies(self) -> bool:
        """Whether any rows are held out of `path`, so that copies could leak."""
        is_drawn = bool(self.validation or (self.test_path is None and self.test != 0))
        return self.find_copies and is_drawn

    def load(self, stream: bool = False) -> Data:
        data = super().load(stream)
        if self.scale_target == "auto" and self._use in USUAL_SCALES:
            data = with_target_in_range(data, self._use)
        return self._centred(data) if self.normalize == "standard" and self._use != "raw" else data

    def _centred(self, data: Data) -> Data:
        data = without_offsets(data)
        return with_unstretched_categories(data) if self._use == "network" else data

    def sources(self, folders: bool = False) -> list[tuple[Path, Reading]]:
        """The training file and any test file, each with the way to read it."""
        if self.test_path is not None and self.test is not None:
            raise Refusal("dataset.test_path gives the test split. Leave dataset.test unset.")
        options = {
            f.name: getattr(self, f.name) for f in dataclasses.fields(Reading) if hasattr(self, f.name)
        }
        readings = {"path": Reading(**options)}
        skipped = getattr(self, "test_skip_lines", ())
        if self.test_path is not None:
            readings["test_path"] = dataclasses.replace(readings["path"], role="test", skip_lines=skipped)
        elif skipped:
            raise Refusal("dataset.test_skip_lines applies to dataset.test_path, which is not set.")
        found = []
        for key, reading in readings.items():
            path = Path(getattr(self, key)).expanduser()
            if not (path.is_dir() if folders else path.is_file()):
                problem = f"is not a {'folder' if folders else 'file'}" if path.exists() else "does not exist"
                raise Refusal(f"dataset.{key}={path} {problem}.")
            found.append((path, reading))
        return found

    def chosen_task(self) -> Task | None:
        if self.task == "auto":
            return None if self.positive is None else "classification"
        return self.task

    def labelled(
        self,
        xs: Sequence[Any],
        ys: Sequence[np.ndarray],
        sources: Sequence[str],
        fit: Callable[[Any], Encoding] | None = None,
        task: Task | None = None,
    ) -> Stored:
        """Join the inputs and targets of the training split, any test split, and any validation split."""
        task = task or self.chosen_task() or infer_task(ys[0], sources[0])
        if task == "classification":
            if self.scale_target is True:
                raise Refusal("dataset.scale_target applies to values, and the task is classification.")
            ys = class_labels(ys, sources)
        elif any(y.dtype.kind not in "biuf" for y in ys):
            raise Refusal(f"{sources[0]} holds text, and dataset.task=regression needs numbers.")
        elif not self.scale_target and (largest := np.abs(ys[0]).max()) > LARGE_TARGET:
            log.warning(
                "%s: values reach %g. If training diverges, set dataset.scale_target=true.",
                sources[0],
                largest,
            )
        train, test, val = [*map(Split, xs, ys), None, None][:3]
        assert train
        return Stored(train, test, task, fit=fit, scale_target=self.scale_target is True, val=val)

    def unlabelled(self, xs: Sequence[Any], fit: Callable[[Any], Encoding]) -> Stored:
        """For a model that ignores the targets, which are all zero."""
        train, *test = (Split(x, np.zeros(x.shape[0] if hasattr(x, "shape") else len(x))) for x in xs)
        return Stored(train, test[0] if test else None, "regression", fit=fit)


class UserTables(UserFiles):
    target: str | None = None
    encoding: str = "utf-8"
    separator: Separator = "auto"
    quotes: bool | Auto = "auto"
    header: Header = "auto"
    skip_lines: tuple[Count, ...] = ()
    test_skip_lines: tuple[Count, ...] = ()
    missing: Missing = "fill"
    no_label: Names | None = None

    open_table = staticmethod(open_table)

    def find_target(self, table: TextTable, candidates: Sequence[str]) -> str:
        if len(table.names) < 2:
            raise Refusal(
                f"{table.source} has one column, and needs a target and an input. Its cells must be parted "
                "by commas, semicolons, tabs, | or spaces; see dataset.separator."
            )
        if self.target is not None:
            return table.find(self.target, "dataset.target")
        usual = [own for name in TARGET_NAMES for own in table.matches(name) if own in candidates]
        if len(usual) > 1 or not candidates:
            raise Refusal(f"{table.source}: choose dataset.target from {listed(usual or table.names)}.")
        target = (usual or candidates)[-1]
        if len(candidates) > 1:
            log.warning("%s: predicting the column %r (dataset.target).", table.source, target)
        return target

    def target_is_numeric(self, table: TextTable, target: str) -> bool:
        """Labels such as 007 are names, and so is every label of a column in which some are words."""
        if table.holds(target) == "number":
            return True
        cells = table.column(target)
        distinct = [cell for cell in set(cells) if cell.lower() not in numerals.ABSENT]
        if self.chosen_task() == "regression":
            return True
        is_nominal = self.chosen_task() == "classification" or target in table.nominal
        if is_nominal and not all(map(numerals.is_number, distinct)):
            return False
        is_code = all(map(str.isdecimal, distinct)) and any(map(numerals.is_code, distinct))
        return numerals.is_numeric(cells) and not is_code

    def complete_rows(self, table: TextTable, target: str | None, numeric: dict[str, bool]) -> TextTable:
        """Apply `missing` to the columns that are the keys of `numeric`."""
        other = " If the column is not numeric, list it in dataset.categorical or dataset.ignore."
        absent = {name: table.absent(name, numeric[name], other) for name in numeric if name != target}
        dropped = np.zeros(len(table), bool)
        if target is not None:
            dropped = self._without_target(table, target, numeric[target])
            if self.missing == "refuse":
                table.refuse_absent(dropped, target, "Set dataset.missing=drop to leave out such rows.")
            elif dropped.any():
                spelled = listed(sorted(set(table.column(target)[dropped])))
                key = "" if numeric[target] else "; dataset.no_label"
                log.warning(
                    "%s: leaving out %d rows with no target (%s%s).",
                    table.source,
                    dropped.sum(),
                    spelled,
                    key,
                )
        if self.missing == "refuse":
            remedy = "Set dataset.missing=drop to leave out such rows, or dataset.missing=fill."
            for name in absent:
                table.refuse_absent(absent[name], name, remedy)
        elif self.missing == "fill":
            warn_of_filling(table.source, {name: rows[~dropped] for name, rows in absent.items()})
        elif (incomplete := np.any(list(absent.values()), axis=0) & ~dropped).any():
            log.warning("%s: leaving out %d rows with missing values.", table.source, incomplete.sum())
            dropped |= incomplete
        if dropped.all():
            raise Refusal(
                f"Every row of {table.source} lacks a value, so dataset.missing={self.missing} leaves none."
            )
        return table[~dropped] if dropped.any() else table

    def _without_target(self, table: TextTable, target: str, is_numeric: bool) -> np.ndarray:
        absent = table.absent(
            target, is_numeric, " If the column holds classes, set dataset.task=classification."
        )
        if is_numeric or (self.no_label is None and target in table.nominal):
            return absent
        cells = table.column(target)
        marks = lacks_label(set(cells)) if self.no_label is None else set(as_tuple(self.no_label))
        if self.no_label is None and "NA" not in marks and "NA" in cells:
            log.warning("%s: taking NA for a class (or dataset.no_label=NA).", table.source)
        return absent | np.array([cell in marks for cell in cells])

    def labelled_tables(
        self, tables: Sequence[TextTable], target: str, numeric: bool, fit: Callable[[TextTable], Encoding]
    ) -> Stored:
        ys = [table.numbers(target) if numeric else table.column(target) for table in tables]
        sources = [f"{table.source}, column {target!r}" for table in tables]
        declared: Task | None = "classification" if target in tables[0].nominal else None
        task = self.chosen_task() or declared or infer_task(ys[0], sources[0])
        if task == "classification" and numeric and np.any((ys[0] != np.round(ys[0])) | (abs(ys[0]) >= 1e15)):
            ys = [table.column(target) for table in tables]  # as the user spelled them
        return self.labelled(tables, ys, sources, fit, task)


def warn_of_filling(source: str, absent: dict[str, np.ndarray]) -> None:
    """`absent` marks the missing values of each column."""
    counts = {name: count for name, rows in absent.items() if (count := np.count_nonzero(rows))}
    if counts:
        log.warning("%s: filling %d missing values of %s.", source, sum(counts.values()), listed(counts))
