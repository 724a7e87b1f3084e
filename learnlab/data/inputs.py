"""New inputs for a trained model: arrays, Python objects, files or folders."""

import logging
import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from learnlab.data.dataset import Encoding
from learnlab.data.files import npz
from learnlab.data.files.formats import open_table
from learnlab.data.files.image_folder import find_images
from learnlab.data.files.images import DEEP, SUFFIXES, read_images
from learnlab.data.files.libsvm import Indices
from learnlab.data.files.tabular import Columns
from learnlab.data.files.text import Vocabulary
from learnlab.data.normalization import token_ids
from learnlab.data.reader import Reading, format_suffix
from learnlab.data.sparse import SparseMatrix, is_scipy
from learnlab.data.tokens.tokenizers import Tokenizer
from learnlab.errors import Refusal
from learnlab.interfaces import Schema
from learnlab.settings import construct

log = logging.getLogger(__name__)

_ENCODINGS: dict[str, type[Encoding]] = {
    cls.kind: cls for cls in (Columns, Vocabulary, Indices, npz.NamedArray, Tokenizer)
}
_ARRAYS, _TABLES = (".npy", ".npz"), (".csv", ".tsv", ".parquet")
_NUMBER_OPTIONS = ("encoding", "separator", "quotes", "decimal", "header", "skip_lines")


class Inputs(NamedTuple):
    x: Any  # in the model's shape and units: an array, or a SparseMatrix
    files: list[str] | None = None  # for images, the name of each


def restore_encoding(saved: Any, where: Path) -> Encoding | None:
    """The inverse of `Data.encoding`."""
    if saved is None:
        return None
    if not isinstance(saved, dict) or str(saved.get("kind")) not in _ENCODINGS:
        raise Refusal(f"{where} is damaged, or from a newer learnlab: it names no known kind of input.")
    fields = {key: value for key, value in saved.items() if key != "kind"}
    return construct(_ENCODINGS[saved["kind"]], fields, str(where))


def new_inputs(source: Any, schema: Schema, encoding: Encoding | None = None, /, **options: Any) -> Inputs:
    """A str is a path, and an array of numbers is already encoded. `options` are the fields of `Reading`."""

    def reading(*applicable: str) -> Reading:
        if others := sorted(options.keys() - {*applicable, "max_gb"}):
            raise Refusal(f"{others[0]} does not apply to this kind of input. Leave it unset.")
        if options.get("missing") == "drop":
            raise Refusal("Every row gets a prediction, so missing=drop is not allowed. Use missing=fill.")
        return construct(
            Reading, (encoding.defaults() if encoding else {}) | options | {"role": "predict"}, ""
        )

    if not isinstance(source, str | os.PathLike):
        is_listed = isinstance(source, list | tuple) and all(isinstance(s, str | os.PathLike) for s in source)
        if is_listed and source and len(schema.shape) == 3:
            return _images([Path(file) for file in source], list(map(str, source)), schema, reading())
        if encoding and not _is_numbers(source):
            source = encoding.new_inputs(source, reading(*{"missing"} & {*encoding.options}))
        else:
            reading()
        return Inputs(conform(source, schema))
    if isinstance(encoding, Tokenizer) and not os.path.exists(source):  # noqa: PTH110 - which never raises
        encoding.new_inputs(source, reading())
    path = Path(source).expanduser()
    suffix = format_suffix(path)
    if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises on a message too long to be a name
        hint = " To give one message, put it in a list." if isinstance(encoding, Vocabulary) else ""
        raise Refusal(f"input={path} does not exist.{hint}")
    if path.is_dir() or suffix in SUFFIXES:
        files = find_images(path) if path.is_dir() and len(schema.shape) == 3 else [path]
        root = path if path.is_dir() else path.parent
        return _images(files, [file.relative_to(root).as_posix() for file in files], schema, reading())
    if suffix in _ARRAYS:
        name = encoding.input if isinstance(encoding, npz.NamedArray) else "x"
        x = npz.input_array(path, npz.read_arrays(path, reading()), name)
    elif isinstance(encoding, Columns | Vocabulary | Tokenizer) or (
        isinstance(encoding, Indices) and suffix not in _TABLES
    ):
        x = encoding.new_inputs(path, reading(*encoding.options))
    elif suffix in _TABLES:
        x = _numbers(path, reading(*_NUMBER_OPTIONS))
    else:
        images = SUFFIXES if len(schema.shape) == 3 else ()
        raise Refusal(f"input={path} must end in one of {', '.join(_ARRAYS + _TABLES + images)}.")
    return Inputs(conform(x, schema))


def conform(inputs: Any, schema: Schema) -> Any:
    """Return inputs in the model's shape and units, or refuse them."""
    if is_scipy(inputs) or isinstance(inputs, SparseMatrix):
        return _sparse(inputs, schema)
    try:
        x = np.asarray(inputs)
    except ValueError:
        raise Refusal("The inputs' rows differ in length.") from None
    if x.dtype.kind not in "biuf":
        raise Refusal(f"The inputs must be numbers, not {x.dtype}.")
    shapes = {schema.shape, (math.prod(schema.shape),), tuple(n for n in schema.shape if n != 1)}
    if x.shape[1:] not in shapes or x.ndim == 0:
        raise Refusal(
            f"The inputs have shape {x.shape}. The model takes one row per example, each of shape "
            f"{schema.shape} or flattened to {math.prod(schema.shape)} values."
        )
    if not len(x):
        raise Refusal("The inputs hold no examples.")
    x = x.reshape(len(x), *schema.shape)
    if not np.isfinite(x).all():
        raise Refusal(f"Example {np.argwhere(~np.isfinite(x))[0, 0] + 1} has a missing or infinite value.")
    if schema.vocabulary:
        return token_ids(x, schema.vocabulary)
    if schema.pixel_max is None:
        return x if x.dtype.kind == "f" else x.astype(np.float64)
    low, high = x.min(), x.max()
    whole = x.dtype == np.uint8 or (high > 1 and low >= 0 and np.all(x == np.round(x)))
    if x.dtype == np.uint8 and schema.pixel_max == DEEP:
        return x / np.float64(255)
    if whole and high <= schema.pixel_max:
        return x / np.float64(schema.pixel_max)
    if low < -1 or high > 2:  # noisy or attacked images stray a little
        raise Refusal(
            f"The pixels run from {low:g} to {high:g}. Give values in [0, 1], or whole numbers "
            f"from 0 to {schema.pixel_max}."
        )
    return x.astype(np.float64)


def _sparse(inputs: Any, schema: Schema) -> Any:
    width = math.prod(schema.shape)
    if inputs.dtype.kind not in "biuf" or inputs.shape[1:] != (width,) or not inputs.shape[0]:
        raise Refusal(
            f"The sparse inputs are {inputs.dtype} of shape {inputs.shape}. The model takes one row an "
            f"example, each of {width} numbers."
        )
    x = SparseMatrix.of(inputs) if is_scipy(inputs) else inputs
    if schema.shape != (width,) or schema.vocabulary:
        return conform(np.asarray(x), schema)
    for segment in np.flatnonzero(~np.isfinite(x.values).all(axis=1))[:1]:
        raise Refusal(f"Example {x.owners[segment] + 1} has a missing or infinite value.")
    return x


def _is_numbers(source: Any) -> bool:
    """Whether these are numbers with no column names. Messages are not copied into an array to find out."""
    if isinstance(source, list | tuple):
        return all(map(_is_numbers, source))
    if isinstance(source, int | float):
        return True
    return hasattr(source, "dtype") and getattr(source.dtype, "kind", "O") in "biuf"


def _numbers(path: Path, reading: Reading) -> np.ndarray:
    table = open_table(path, reading)
    table = table.with_decimal(table.names)
    x = np.column_stack([table.numbers(name) for name in table.names])
    for name, values in zip(table.names, x.T, strict=True):
        table.refuse_absent(np.isnan(values), name, "Give it.")
    return x


def _images(files: list[Path], names: list[str], schema: Schema, reading: Reading) -> Inputs:
    if schema.pixel_max is None or len(schema.shape) != 3 or schema.shape[2] not in (1, 3):
        raise Refusal(f"input={files[0]}: the model was not trained on images. Give a file of its own kind.")
    reading.require_room(9 * len(files) * math.prod(schema.shape), f"{len(files):,} images")
    x, resized = read_images(files, schema.shape, deep=schema.pixel_max == DEEP)
    if resized:
        log.warning("Resizing %d of %d images to the model's %d by %d.", resized, len(x), *schema.shape[:2])
    return Inputs(x / 255 if x.dtype == np.uint8 else x, names)
