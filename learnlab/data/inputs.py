"""New inputs for a trained model, from an array or a file."""

import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from learnlab.errors import Refusal
from learnlab.interfaces import Schema


def read_inputs(path: Path) -> np.ndarray:
    readers = {".npy": _read_arrays, ".npz": _read_arrays, ".csv": _read_numbers, ".tsv": _read_numbers}
    if not path.is_file():
        raise Refusal(f"input={path} is not a file.")
    if path.suffix.lower() not in readers:
        raise Refusal(f"input={path} must end in one of {', '.join(readers)}.")
    try:
        return readers[path.suffix.lower()](path)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise Refusal(f"{path} cannot be read: {str(error).strip().rstrip('.')}.") from error


def conform(inputs: Any, schema: Schema) -> np.ndarray:
    """Return float inputs in the model's shape and units, or refuse them."""
    x = np.asarray(inputs)
    if x.dtype.kind not in "biuf":
        raise Refusal(f"The inputs must be numbers, not {x.dtype}.")
    shapes = {schema.shape, (math.prod(schema.shape),), tuple(n for n in schema.shape if n != 1)}
    if x.shape[1:] not in shapes or x.ndim == 0:
        raise Refusal(
            f"The inputs have shape {x.shape}. The model takes one row an example, each of shape "
            f"{schema.shape} or flattened to {math.prod(schema.shape)} values."
        )
    if not len(x):
        raise Refusal("The inputs hold no examples.")
    x = x.reshape(len(x), *schema.shape)
    if not np.isfinite(x).all():
        raise Refusal(f"Example {np.argwhere(~np.isfinite(x))[0, 0] + 1} has a missing or infinite value.")
    if schema.pixel_max is None:
        return x.astype(np.float64)
    low, high = x.min(), x.max()
    whole = x.dtype == np.uint8 or (high > 1 and low >= 0 and np.all(x == np.round(x)))
    if whole and high <= schema.pixel_max:
        return x / np.float64(schema.pixel_max)
    if low < -1 or high > 2:  # noisy or attacked images stray a little
        raise Refusal(
            f"The pixels run from {low:g} to {high:g}. Give values in [0, 1], or whole numbers "
            f"from 0 to {schema.pixel_max}."
        )
    return x.astype(np.float64)


def _read_arrays(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        content = np.load(file, allow_pickle=False)
        if isinstance(content, np.ndarray):
            return content
        if "x" not in content and len(content) != 1:
            raise ValueError(f"it needs an array named x, and holds {', '.join(content)}")
        return content["x" if "x" in content else content.files[0]]


def _read_numbers(path: Path) -> np.ndarray:
    cells = pd.read_csv(path, sep=r"[,;\t]", engine="python", header=None, dtype=str, encoding="utf-8-sig")
    cells = cells.dropna(how="all")
    numbers = cells.apply(lambda column: pd.to_numeric(column.str.strip(' "'), errors="coerce"))
    # A header is a first row of names, or of the column numbers that pandas writes for an array.
    if len(numbers) and (
        numbers.iloc[0].isna().all() or (numbers.shape[1] > 3 and list(numbers.iloc[0]) == list(numbers))
    ):
        numbers = numbers.iloc[1:]
    for row, column in np.argwhere(numbers.isna().to_numpy())[:1]:
        cell = cells.at[numbers.index[row], column]
        held = "nothing" if pd.isna(cell) else cell
        raise ValueError(f"example {row + 1}, column {column + 1} holds {held}, not a number")
    return numbers.to_numpy(np.float64)
