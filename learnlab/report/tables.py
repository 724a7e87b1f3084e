"""A report's tables, as cells for the page and as LaTeX."""

import math
import re
from collections.abc import Collection
from typing import Any, NamedTuple

import pandas as pd

MAX_PAGE_ROWS = 300
MAX_LATEX_ROWS = 40

_LATEX = {character: "\\" + character for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    # After a row's end, a bracket or a star would be taken for an argument of \\.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


class Cell(NamedTuple):
    text: str
    value: float | None = None  # of a number, to sort by


class Table(NamedTuple):
    name: str  # of its files
    title: str
    frame: pd.DataFrame
    shares: Collection[str] = ()  # columns shown as percentages, besides accuracies
    paper: pd.DataFrame | None = None  # for LaTeX, where that shows less than the page
    folded: bool = False

    def rows(self) -> list[list[Cell]]:
        return _cells(self.frame.head(MAX_PAGE_ROWS), self.shares)

    def numeric(self) -> list[bool]:
        return _numeric(self.frame)

    def latex(self) -> str:
        frame = self.frame.drop(columns="command", errors="ignore") if self.paper is None else self.paper
        rows = [
            " & ".join(map(_latex_cell, row)) + r" \\"
            for row in _cells(frame.head(MAX_LATEX_ROWS), self.shares)
        ]
        if len(frame) > len(rows):
            more = f"and {len(frame) - len(rows):,} more rows"
            rows.append(rf"\multicolumn{{{frame.shape[1]}}}{{l}}{{{more}}} \\")
        lines = [
            r"% Needs \usepackage{booktabs}.",
            r"\begin{tabular}{" + "".join("r" if numeric else "l" for numeric in _numeric(frame)) + "}",
            r"\toprule",
            " & ".join(escape(str(name)) for name in frame) + r" \\",
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}",
        ]
        return "\n".join(lines) + "\n"


def cell(value: Any, as_share: bool = False) -> Cell:
    if isinstance(value, Cell):
        return value
    if value is None or value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return Cell("")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return Cell(str(value).lower() if isinstance(value, bool) else str(value))
    if as_share:
        return Cell(f"{value:.2%}", value)
    is_whole = isinstance(value, int) or (value.is_integer() and abs(value) < 1e12)
    return Cell(f"{value:.0f}" if is_whole else f"{value:.4g}", value)


def is_share(name: str) -> bool:
    """Whether a value of an analysis's summary is shown as a percentage."""
    return "accuracy" in name or name.endswith("_error")


def file_name(text: str) -> str:
    """A name that is safe in a path, a link and \\includegraphics."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", text).strip("-")[:80] or "result"


def escape(text: str) -> str:
    """Text that LaTeX prints as it stands."""
    escaped = "".join(
        _LATEX.get(character, character if character.isprintable() else " ") for character in text
    )
    return re.sub(r"-(?=-)", "-{}", escaped)


def _latex_cell(entry: Cell) -> str:
    if entry.value is None:
        return escape(entry.text)
    number = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", entry.text).replace("inf", r"\infty")
    return "$" + number.replace("%", r"\%").replace(" (", r"\ (") + "$"


def _cells(frame: pd.DataFrame, shares: Collection[str]) -> list[list[Cell]]:
    is_share = [name in shares or "accuracy" in name for name in frame]
    return [list(map(cell, row, is_share)) for row in frame.astype(object).to_numpy().tolist()]


def _numeric(frame: pd.DataFrame) -> list[bool]:
    return [dtype.kind in "iuf" for dtype in frame.dtypes]
