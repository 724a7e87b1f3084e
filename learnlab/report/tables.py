"""A report's tables, as cells for the page and as LaTeX."""

import itertools
import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from learnlab.report.labels import is_share

MAX_PAGE_ROWS = 300
MAX_LATEX_ROWS = 40
MAX_LATEX_LINE = 80  # characters of small print, or of a cell, before it wraps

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

Row = dict[Any, Any]  # of a DataFrame, by column


class Cell(NamedTuple):
    text: str
    value: float | None = None  # of a number, to sort by
    latex: str | None = None  # where it is more than the text


class Table(NamedTuple):
    name: str  # of its files
    title: str
    frame: pd.DataFrame
    paper: pd.DataFrame | None = None  # for LaTeX, where that shows less than the CSV file
    folded: bool = False
    details: Sequence[str] = ()  # for LaTeX: small print under each row
    page: pd.DataFrame | None = None  # for the page, where that shows less than the CSV file

    @property
    def shown(self) -> pd.DataFrame:
        return self.frame if self.page is None else self.page

    def rows(self) -> list[list[Cell]]:
        return _cells(self.shown.head(MAX_PAGE_ROWS))

    def numeric(self) -> list[bool]:
        return _numeric(self.shown, self.rows())

    def latex(self) -> str:
        """Typeset the table. Long text wraps, and a table still wider than the line is scaled down to it."""
        frame = self.frame.drop(columns="command", errors="ignore") if self.paper is None else self.paper
        cells, rows = _cells(frame.head(MAX_LATEX_ROWS)), []
        for row, detail in itertools.zip_longest(cells, self.details[: len(cells)]):
            rows.append(" & ".join(map(_latex_cell, row)) + r" \\")
            if detail:
                for line in textwrap.wrap(detail, MAX_LATEX_LINE):
                    small = rf"\quad\footnotesize {escape(line)}"
                    rows.append(rf"\multicolumn{{{frame.shape[1]}}}{{l}}{{{small}}} \\")
                rows[-1] += "[2pt]"
        headings = itertools.zip_longest(*(str(name).split("\n") for name in frame), fillvalue="")
        if len(frame) > len(cells):
            more = f"and {len(frame) - len(cells):,} more rows"
            rows.append(rf"\multicolumn{{{frame.shape[1]}}}{{l}}{{{more}}} \\")
        lines = [
            r"\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *([r"\small\setlength{\tabcolsep}{4pt}%"] if self.paper is not None else []),
            rf"\begin{{tabular}}{{{_column_types(frame, cells)}}}",
            r"\toprule",
            *(" & ".join(map(escape, line)) + r" \\" for line in headings),
            r"\midrule",
            *rows,
            r"\bottomrule",
            r"\end{tabular}}%",
        ]
        return "\n".join([r"% Needs \usepackage{booktabs,graphicx}.", *lines]) + "\n"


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
    if entry.latex is not None:
        return entry.latex
    if entry.value is None:
        return escape(entry.text)
    number = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", entry.text).replace("inf", r"\infty")
    return "$" + number.replace("%", r"\%").replace(" (", r"\ (") + "$"


def _column_types(frame: pd.DataFrame, cells: list[list[Cell]]) -> str:
    types = ""
    for column, is_numeric in enumerate(_numeric(frame, cells)):
        is_long = any(len(row[column].text) > MAX_LATEX_LINE for row in cells)
        types += "r" if is_numeric else r"p{0.75\linewidth}" if is_long else "l"
    return types


def _cells(frame: pd.DataFrame) -> list[list[Cell]]:
    shares = [is_share(name.removesuffix("_low").removesuffix("_high")) for name in frame]
    return [list(map(cell, row, shares)) for row in frame.astype(object).to_numpy().tolist()]


def _numeric(frame: pd.DataFrame, cells: list[list[Cell]]) -> list[bool]:
    """Whether each column holds numbers, and so is aligned to the right."""
    return [any(row[column].value is not None for row in cells) for column in range(frame.shape[1])]
