"""Reads a table of any format as a `TextTable`: delimited text, ARFF, Parquet, or a DataFrame."""

import dataclasses
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from learnlab.data.files.layout import read_table
from learnlab.data.files.numerals import LARGEST
from learnlab.data.files.table import TextTable, spelled
from learnlab.data.reader import Reading, format_suffix, listed
from learnlab.errors import Refusal

TYPED_SUFFIXES = (".arff", ".parquet", ".pq")
CELL_BYTES = 120  # of a value as text in Python, with the copies on the way there


def open_table(
    path: Path, reading: Reading, names: Collection[str] = (), values: Collection[str] = ()
) -> TextTable:
    """The file's ending gives its format. `names` and `values` are those of `read_table`."""
    if (suffix := format_suffix(path)) not in TYPED_SUFFIXES:
        return read_table(path, reading, names, values)
    for key in ("separator", "quotes", "decimal", "header", "skip_lines"):
        if getattr(reading, key) != getattr(Reading(), key):
            raise Refusal(f"{reading.key(key)} applies to delimited text, and {path} is not. Leave it unset.")
    return from_frame((_arff if suffix == ".arff" else _parquet)(path, reading), reading, str(path))


def from_frame(frame: pd.DataFrame, reading: Reading, source: str = "The DataFrame") -> TextTable:
    """A DataFrame as the table that its CSV file would give. Its numbers and dates keep their types."""
    if frame.empty:
        raise Refusal(f"{source} holds no examples.")
    names = tuple(spelled(frame.columns.to_flat_index()))
    if len(set(names)) < len(names):
        raise Refusal(f"{source} has two columns of one name, among {listed(names)}.")
    cells, typed = np.full(frame.shape, "", object), {}
    for position, (name, (_, column)) in enumerate(zip(names, frame.items(), strict=True)):
        kind = column.dtype.kind if column.notna().any() else "O"
        if kind == "M" or (kind in "iuf" and column.abs().max() < (LARGEST if kind == "f" else 2**53)):
            typed[name] = column
        else:
            cells[:, position] = spelled(column)
    named = not isinstance(frame.columns, pd.RangeIndex)
    nominal = frozenset(name for name, kind in zip(names, frame.dtypes, strict=True) if kind == "category")
    reading = dataclasses.replace(reading, decimal="point")
    return TextTable(source, names, named, cells, np.arange(len(cells)) + 1, reading, None, nominal, typed)


def _arff(path: Path, reading: Reading) -> pd.DataFrame:
    import arff

    text = reading.text(path).replace("\t", " ")
    # The library knows no dates. As text, they are read as those of any table are.
    text = re.sub(r"""(?im)^( *@attribute +(?:'.*?'|".*?"|\S+)) +date\b.*""", r"\1 string", text)
    rows: list[Any] = []
    try:
        content = arff.loads(text, return_type=arff.DENSE_GEN)
        names = [name for name, _ in content["attributes"]]
        for row in content["data"]:  # those of a sparse file are far larger than its text
            reading.require_room(CELL_BYTES * (len(rows) + 1) * len(names), f"The start of {path}")
            rows.append(row)
    except Refusal:
        raise
    except (arff.ArffException, ValueError) as error:
        reason = str(error).replace(
            "line -1", f"example {len(rows) + 1}"
        )  # it counts only the header's lines
        raise Refusal(f"{path} cannot be read as ARFF: {reason}") from error
    nominal = [name for name, kind in content["attributes"] if isinstance(kind, list)]
    return pd.DataFrame(rows, columns=names).astype(dict.fromkeys(nominal, "category"))


def _parquet(path: Path, reading: Reading) -> pd.DataFrame:
    import pyarrow
    from pyarrow import parquet

    try:
        with path.open("rb") as content:
            file = parquet.ParquetFile(content)
            reading.require_room(CELL_BYTES * file.metadata.num_rows * len(file.schema), f"Reading {path}")
            if nested := [field.name for field in file.schema_arrow if field.type.num_fields]:
                raise Refusal(f"{path} has several values to a cell in {listed(nested)}. Give each a column.")
            frame = file.read().to_pandas(integer_object_nulls=True)
    except (pyarrow.ArrowException, OSError) as error:
        raise Refusal(f"{path} cannot be read as Parquet: {error}") from error
    return frame.reset_index(drop=not any(frame.index.names)).rename(columns=str)
