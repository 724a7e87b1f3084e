"""From a delimited file to a `TextTable`: the separator, the header, and the rows that are not examples."""

import csv
import io
import itertools
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from learnlab.data.causes import refuse_later
from learnlab.data.files import dates, numerals
from learnlab.data.files.table import TextTable, or_skip
from learnlab.data.reader import Reading, folded, listed, shown
from learnlab.errors import Refusal

log = logging.getLogger(__name__)

SEPARATORS = {"tab": "\t", "semicolon": ";", "comma": ",", "pipe": "|"}  # the first wins a tie
TARGET_NAMES = ("label", "target", "class", "y")
SAMPLE, SAMPLE_COLUMNS = 200, 2000  # rows and columns from which the layout is judged
MOST_HEADERS, FEWEST_ROWS = 4, 15  # among the first rows of a table, and below them
_TOTALS = ("total", "totals", "total:", "grand total", "sum")


class Row(NamedTuple):
    line: int
    cells: list[str]


def read_table(
    path: Path, reading: Reading, names: Collection[str] = (), values: Collection[str] = ()
) -> TextTable:
    """`names` are expected in the header, if there is one, and `values` are known to be data."""
    text = reading.text(path)
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise Refusal(
            f"{path}, line {line}, holds a NUL character. Remove it or, if the file is in another encoding, "
            f"set {reading.key('encoding')}, as to utf-16-le."
        )
    wanted = header_names(names)
    separator = find_separator(text, reading, wanted)
    rows = without_row_names(path, parse(path, text, separator, reading), reading)
    return _without_other_rows(tabulate(path, rows, separator, reading, wanted, values))


def header_names(names: Collection[str]) -> set[str]:
    """Those by which a header can be recognized. A number may be a position."""
    return {folded(name) for name in names if not numerals.is_number(name)}


def tabulate(
    path: Path, rows: list[Row], separator: str, reading: Reading, wanted: set[str], values: Collection[str]
) -> TextTable:
    if not rows:
        raise Refusal(f"{path} is empty.")
    start = _first_row(path, rows, reading, wanted)
    if start:
        log.warning(
            "%s: the table starts at line %d; passing over %s above it (%s).",
            *(path, rows[start].line, shown(" ".join(rows[0].cells).strip()), reading.key("header")),
        )
    first, *rest = rows[start:]
    named = _is_header(path, first, rest, reading, wanted, values)
    body = rest if named else [first, *rest]
    if not body:
        raise Refusal(
            f"{path} has a header and no examples. If its one row is an example, "
            f"set {reading.key('header')}=false."
        )
    body = _of_one_width(path, first, body, reading)
    cells = np.array([row.cells for row in body], object)
    header = first.cells if named else [""] * len(first.cells)
    kept = [i for i, name in enumerate(header) if name or any(cells[:, i])]
    own = tuple(
        header[i] or (f"column {number}" if named else str(number)) for number, i in enumerate(kept, 1)
    )
    if twice := [name for name, count in Counter(own).items() if count > 1]:
        raise Refusal(
            f"{path}, line {first.line}: two columns are named {listed(twice)}. Rename one or, if this line "
            f"is not the header, set {reading.key('header')} to the header's line or to false."
        )
    lines = np.array([row.line for row in body])
    return TextTable(str(path), own, named, cells[:, kept], lines, reading, separator)


def _rows(text: str, separator: str, reading: Reading, quoted: bool, strict: bool) -> Iterator[Row]:
    """The rows that hold anything. Raises csv.Error with the line at which the broken row starts."""
    if separator == " ":
        text = "\n".join(line.strip() for line in text.replace("\t", " ").split("\n"))
    elif quoted and '" ' in text:  # the csv module takes no spaces after a closing quote
        cell = rf'(?<![^{separator}\n]) *+"(?:[^"]|"")*+"'
        text = re.sub(rf"({cell}) *(?=[{separator}\n]|\Z)", r"\1", text)
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, quoting=quoting, skipinitialspace=True, strict=strict
    )
    line, skipped = 1, set(reading.skip_lines)
    try:
        for raw in reader:
            cells = list(map(str.strip, raw))
            if any(cells) and line not in skipped:
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error:
        raise csv.Error(line) from None


def find_separator(text: str, reading: Reading, wanted: set[str]) -> str:
    """Spaces also part words, so they win only if nothing else parts cells, or they give more numbers."""
    if reading.separator != "auto":
        return SEPARATORS.get(reading.separator, " ")
    best = best_mark(text, reading, wanted)
    marked, spaced = _sample(text, best, reading), _sample(text, " ", reading)
    if _fit(spaced, wanted) < _fit(marked, wanted):
        return best
    is_one_column = all(len(row.cells) == 1 for row in marked)
    if is_one_column and reading.role != "predict" and len({len(row.cells) for row in spaced}) == 1:
        return " "
    return " " if _share_of_numbers(spaced) > _share_of_numbers(marked) else best


def best_mark(text: str, reading: Reading, wanted: set[str]) -> str:
    return max(SEPARATORS.values(), key=lambda mark: _fit(_sample(text, mark, reading), wanted))


def _sample(text: str, separator: str, reading: Reading) -> list[Row]:
    quoted = separator != "\t" and reading.quotes is not False
    return list(itertools.islice(_rows(text[: 2**20], separator, reading, quoted, False), SAMPLE))


def _share_of_numbers(rows: list[Row]) -> float:
    """Counting dates and quoted numbers."""
    cells = [cell.strip('"') for row in rows[-20:] for cell in row.cells[:100]]
    found = sum((numerals.is_number(cell) and cell[-1] != ",") or dates.is_date(cell) for cell in cells)
    return found / max(1, len(cells))


def _fit(rows: list[Row], wanted: set[str]) -> tuple[bool, int]:
    """Whether a separator has brought out the expected names, and how many rows it cut to one width."""
    widths = Counter(len(row.cells) for row in rows)
    for row in rows if wanted else ():
        if wanted <= {folded(cell.strip('"')) for cell in row.cells}:
            return True, widths[len(row.cells)]
    return False, max((count for width, count in widths.items() if width > 1), default=0)


def parse(path: Path, text: str, separator: str, reading: Reading) -> list[Row]:
    """Tab-separated files are often written with no quoting, and then a stray quote must not join lines."""
    literal = None
    if reading.quotes is False or (reading.quotes == "auto" and separator == "\t" and '"' in text):
        literal = list(_rows(text, separator, reading, False, True))
        if reading.quotes is False:
            return literal
    try:
        rows = list(_rows(text, separator, reading, True, True))
    except csv.Error as error:
        if literal is not None:
            return literal
        raise Refusal(
            f"{path}, line {error}: a quote is not closed, or text follows it. Correct it, or set "
            f"{reading.key('quotes')}=false if quotes are ordinary characters in this file."
        ) from None
    return literal if literal and _usual_width(literal)[1] > _usual_width(rows)[1] else rows


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    widths = Counter(len(row.cells) for row in rows)
    return max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))


def without_row_names(path: Path, rows: list[Row], reading: Reading) -> list[Row]:
    """R writes each row's own name first, and no cell for it in the header."""
    if reading.header is False or len(rows) < 3:
        return rows
    width = len(rows[-1].cells)
    start = len(rows) - len(list(itertools.takewhile(lambda row: len(row.cells) == width, reversed(rows))))
    if not 0 < start <= SAMPLE or len(rows[start - 1].cells) != width - 1:
        return rows
    header, body = rows[start - 1], [Row(line, cells[1:]) for line, cells in rows[start:]]
    are_names = len({row.cells[0] for row in rows[start:]}) == len(body) and any(r.cells[-1] for r in body)
    if not are_names or not _heads_numbers(header, body[:SAMPLE]) or _heads_numbers(body[0], body[1:SAMPLE]):
        return rows
    log.warning("%s: the header is one cell short, so each row's first cell is its name, as in R.", path)
    return [*rows[:start], *body]


def _first_row(path: Path, rows: list[Row], reading: Reading, wanted: set[str]) -> int:
    """Where the header or the first example stands, below any title."""
    if isinstance(reading.header, bool):
        return 0
    if isinstance(reading.header, int):
        for number, row in enumerate(rows):
            if row.line == reading.header:
                return number
        raise Refusal(f"{reading.key('header')}={reading.header}: no row of {path} starts at that line.")
    sample = rows[:SAMPLE]
    if wanted:
        found = [i for i, row in enumerate(sample) if wanted <= set(map(folded, row.cells))]
        if len(found) == 1:
            return found[0]
    filled = [sum(map(bool, row.cells)) for row in sample]
    usual = max(Counter(filled).items(), key=lambda item: (item[1], item[0]))[0]
    for number, (row, count) in enumerate(zip(sample, filled, strict=False)):
        is_sparse = count < usual and count <= max(2, usual // 2)
        over_index = count > 1 and not row.cells[0] and all(row.cells[1:])  # as pandas writes
        if not is_sparse or over_index or numerals.is_number(next(filter(None, row.cells))):
            # Only a header shows that the sparse rows above it were not examples with values missing.
            is_example = any(map(numerals.is_number, row.cells)) and len(row.cells) == len(rows[0].cells)
            return 0 if is_example and not _heads_numbers(row, sample[number + 1 :]) else number
    return 0


def _is_header(
    path: Path, first: Row, rest: list[Row], reading: Reading, wanted: set[str], values: Collection[str]
) -> bool:
    if reading.header != "auto":
        return bool(reading.header)
    cells, key = first.cells, reading.key("header")
    if (wanted and wanted <= set(map(folded, cells))) or _heads_numbers(first, rest[:SAMPLE]):
        return True
    numbers = [cell for cell in cells if numerals.is_number(cell)]
    if len(numbers) > 3 and numbers == [str(i) for i in range(len(numbers))]:
        log.warning("%s: taking 0, 1, 2, ... on line %d for column names (%s).", path, first.line, key)
        return True
    if any(cell in values for cell in cells) or len(numbers) == len(cells):
        return False
    if (set(TARGET_NAMES) - {"y"}) & set(map(folded, cells)):  # y may be short for yes
        return True
    pairs = (pair for row in rest for pair in zip(cells, row.cells, strict=False))
    if numbers or any(cell and cell.lower() == below.lower() for cell, below in pairs):
        log.warning("%s: taking line %d for an example, not a header (%s).", path, first.line, key)
        return False
    log.warning("%s: taking %s on line %d for column names (%s).", path, listed(cells), first.line, key)
    return True


def _heads_numbers(first: Row, rest: list[Row]) -> bool:
    """Whether a row has words above most of the columns of numbers."""
    columns = zip(
        *(row.cells[:SAMPLE_COLUMNS] for row in rest if len(row.cells) == len(first.cells)), strict=True
    )
    heads = [
        cell
        for cell, column in zip(first.cells, columns, strict=False)
        if cell.lower() not in numerals.ABSENT and numerals.is_numeric(np.array(column, object))
    ]
    words = sum(not numerals.is_numeric(np.array([cell], object)) for cell in heads)
    return 2 * words > len(heads)


def _of_one_width(path: Path, first: Row, body: list[Row], reading: Reading) -> list[Row]:
    """Rows may differ only by empty cells beyond the last one that the first row fills."""
    width, needed = len(first.cells), max(i for i, cell in enumerate(first.cells, 1) if cell)
    odd = [row for row in body if len(row.cells) != width]
    ragged = {line: len(cells) for line, cells in odd if len(cells) < needed or any(cells[width:])}
    for _, cells in odd:
        cells[:] = (cells + [""] * width)[:width]
    if not ragged:
        return body
    line, more = min(ragged), f" {len(ragged) - 1:,} more rows differ too." if len(ragged) > 1 else ""
    message = (
        f"{path}, line {line}, has {ragged[line]} cells, and line {first.line} has {width}.{more} Put quotes "
        f"round a cell that holds the separator, check {reading.key('separator')} and "
        f"{reading.key('header')}{or_skip(reading, list(ragged))}."
    )
    if 2 * len(ragged) >= len(body):  # the layout is wrong, and so would be whatever else was said
        raise Refusal(message)
    refuse_later(message)
    return [row for row in body if row.line not in ragged]


def _further_headers(table: TextTable) -> list[int]:
    """The first rows, as long as they hold nothing but blanks and words that their columns never repeat.

    A word above numbers is left to be refused as no number.
    """
    for row in range(min(MOST_HEADERS, len(table) - FEWEST_ROWS)):
        if any(numerals.is_number(cell) or dates.is_date(cell) for cell in table.cells[row]):
            return list(range(row))
        over_levels = blanks = 0
        for cell, below in zip(table.cells[row], table.cells[MOST_HEADERS:].T, strict=True):
            if cell and (cell in below or numerals.is_numeric(below[:SAMPLE])):
                return list(range(row))
            over_levels += bool(cell) and 5 * len(set(below[:SAMPLE])) <= len(below[:SAMPLE])
            blanks += not cell and all(below[:SAMPLE])
        if not over_levels or over_levels + blanks < 2:
            return list(range(row))
    return []


def _without_other_rows(table: TextTable) -> TextTable:
    if len(table.names) < 2:
        return table
    alike = np.flatnonzero(table.cells[:, 0] == table.names[0]).tolist() if table.named else []
    if others := [row for row in alike if tuple(table.cells[row]) == table.names]:
        refuse_later(
            f"{table.source}, line {table.lines[others[0]]}, repeats the header. Delete "
            f"it{table.or_skip(*others)}."
        )
    if table.named and not others and (others := _further_headers(table)):
        refuse_later(
            f"{table.source}, line {table.lines[0]}, looks like a second header: no word of it recurs. "
            f"If it is an example, move it down; otherwise delete it{table.or_skip(*others)}."
        )
    lead, *rest = filter(None, table.cells[-1])
    is_total = folded(lead) in _TOTALS and any(map(numerals.is_number, rest))
    if is_total and len(table) > 2 and lead not in table.cells[:-1]:
        others.append(-1)
        refuse_later(
            f"{table.source}, line {table.lines[-1]}, looks like a row of totals. If it is an example, move "
            f"it up; otherwise delete it{table.or_skip(-1)}."
        )
    return table[np.delete(np.arange(len(table)), others)] if others else table
