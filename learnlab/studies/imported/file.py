"""Reads a user's table of results, in which a row is a run."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from learnlab.data.causes import all_causes, refuse_later
from learnlab.data.files.formats import open_table
from learnlab.data.files.table import TextTable
from learnlab.data.reader import Reading, folded, listed, shown
from learnlab.errors import Refusal, suggest

MAX_RUNS, MAX_METHODS = 100_000, 100
_FAILURES = ["inf", "+inf", "-inf", "infinity", "-infinity", "-nan", "diverged"]  # beside an absent value


class Columns(NamedTuple):
    """Those that a command reads. Any others are left alone."""

    labels: tuple[str, ...]
    optional: tuple[str, ...]  # labels too
    sizes: tuple[str, ...] = ()  # positive numbers

    @property
    def names(self) -> tuple[str, ...]:
        return *self.labels, *self.optional, *self.sizes


def open_results(path: Path, reading: Reading, names: Sequence[str]) -> TextTable:
    """`names` are those of the columns that it may have."""
    if not path.is_file():
        raise Refusal(f"results={path} {'is a folder' if path.is_dir() else 'does not exist'}. Give a table.")
    table = open_table(path, reading, names)
    if len(table) > MAX_RUNS:
        raise Refusal(
            f"{path} has {len(table):,} rows, and the limit is {MAX_RUNS:,}. Give one for each run."
        )
    return table


def read_runs(table: TextTable, columns: Columns, result: str) -> pd.DataFrame:
    """Return the `columns` that it has, and the column `result` as `score`, which is NaN for a failed run."""
    found = _located(table, columns, result)
    table, runs = _with_failures_absent(table, found[result]), pd.DataFrame()
    with all_causes():
        table = table.with_decimal([found[name] for name in (*columns.sizes, result)])
        for name in (name for name in (*columns.labels, *columns.optional) if name in found):
            table.refuse_absent(table.absent(found[name], numeric=False), found[name], "Fill it in.")
            runs[name] = _labels(table, found[name], is_number=name == "seed")
        for name in columns.sizes:
            runs[name] = table.numbers(found[name])
            table.refuse_absent(table.absent(found[name], numeric=True), found[name], "Fill it in.")
        runs["score"] = table.numbers(found[result])
    with all_causes():
        for name in columns.sizes:
            refuse_rows(table, runs[name].round() < 1, found[name], "must be a count, such as 134217728.")
        _refuse_repeated(table, runs.drop(columns=["score", *columns.sizes[:1]]))
    if runs["score"].isna().all():
        raise Refusal(f"{table.source} has no number in the column {shown(found[result])}.")
    if not 2 <= (count := runs["method"].nunique()) <= MAX_METHODS:
        raise Refusal(f"{table.source} has {count:,} method(s), and needs from 2 to {MAX_METHODS}.")
    return runs.round(dict.fromkeys(columns.sizes, 0))


def refuse_rows(table: TextTable, is_wrong: pd.Series, column: str, demand: str) -> None:
    if is_wrong.any():
        row = int(is_wrong.argmax())
        refuse_later(f"{table.where(row, column)}: {shown(table.column(column)[row])} {demand}")


def method_named(name: str, runs: pd.DataFrame) -> str:
    """The reference as the file spells it."""
    methods = list(runs["method"].unique())
    if found := [own for own in methods if folded(own) == folded(name)]:
        return found[0]
    raise Refusal(f"reference={name} is not among the file's methods. {suggest(name, methods)}")


def _located(table: TextTable, columns: Columns, result: str) -> dict[str, str]:
    matches = {name: table.matches(name) for name in (*columns.names, result)}
    if doubled := [name for name, own in matches.items() if len(own) > 1]:
        raise Refusal(f"{table.source} has several columns that could be {doubled[0]}. Rename all but one.")
    if lacking := [name for name, own in matches.items() if not own and name not in columns.optional]:
        needed = ", ".join([*columns.labels, *columns.sizes, result])
        has = f"Its columns are {listed(table.names, 20)}" if table.named else "It seems to have no header"
        raise Refusal(
            f"{table.source} has no column {listed(lacking)}. It needs {needed}, and may have "
            f"{', '.join(columns.optional)}. {has}."
        )
    return {name: own[0] for name, own in matches.items() if own}


def _with_failures_absent(table: TextTable, column: str) -> TextTable:
    cells = table.cells.copy()
    own = cells[:, table.names.index(column)]
    own[pd.Series(own).str.lower().isin(_FAILURES)] = ""
    return dataclasses.replace(table, cells=cells)


def _labels(table: TextTable, column: str, is_number: bool) -> pd.Series:
    labels = pd.Series(table.column(column), dtype=str)
    labels = labels.str.replace(r"^(\d+)[.,]0+$", r"\1", regex=True) if is_number else labels
    refuse_rows(table, ~labels.map(str.isprintable), column, "has a control character. Remove it.")
    first = labels.groupby(labels.map(folded).str.rstrip(".")).transform("first")
    if (differs := labels != first).any():
        other = shown(first[differs].iloc[0])
        refuse_rows(table, differs, column, f"is also written {other}. Use one spelling, or two clear names.")
    return labels


def _refuse_repeated(table: TextTable, keys: pd.DataFrame) -> None:
    """Rows of one run's steps, or of a search's trials, would pass for independent repeats."""
    if (is_repeated := keys.duplicated()).any():
        same = np.flatnonzero((keys == keys[is_repeated].iloc[0]).all(axis="columns"))
        remedy = "" if "seed" in keys else " If they are repeats, add a column seed."
        refuse_later(
            f"{table.source}: {'lines' if table.separator else 'rows'} {table.lines[same[0]]} and "
            f"{table.lines[same[1]]} have the same {', '.join(keys)}. Give one row for each run: its final "
            f"result, with the tuned hyperparameters.{remedy}"
        )
