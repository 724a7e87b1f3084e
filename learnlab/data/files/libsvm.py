"""`dataset=libsvm`: lines of a label and index:value pairs."""

import dataclasses
import io
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from learnlab.data.conditioning import with_features_in_range
from learnlab.data.copies import copied_rows
from learnlab.data.dataset import Data, Encoding, Stored
from learnlab.data.files.numerals import LARGEST
from learnlab.data.files.user import UserFiles
from learnlab.data.normalization import Normalization
from learnlab.data.reader import Reading, shown
from learnlab.data.sparse import SparseMatrix, Sparsity, is_sparse_better, stored_bytes
from learnlab.errors import Refusal
from learnlab.settings import Auto, Count

log = logging.getLogger(__name__)

BLOCK_CHARACTERS = 2**23
_SEVERAL_LABELS = re.compile(r"\d+(,\d+)+(\s|$)")


class _File(NamedTuple):
    path: Path
    x: Any  # a sparse matrix, whose columns are the indices as written
    y: np.ndarray
    lines: np.ndarray

    def where(self, entry: int) -> str:
        """The place of the matrix's nth stored value."""
        return f"{self.path}, line {self.lines[np.searchsorted(self.x.indptr, entry, side='right') - 1]}"


class Indices(Encoding):
    """The training file's range of indices. A narrower file is padded, and a wider one cut."""

    kind: ClassVar[str] = "libsvm"
    options: ClassVar[tuple[str, ...]] = ("encoding",)

    first_index: int
    width: int
    encoding: str

    def defaults(self) -> dict[str, Any]:
        return {"encoding": self.encoding}

    def __call__(self, raw: Any) -> Any:
        return raw if self.sparse else raw.toarray()

    def new_inputs(self, source: Any, reading: Reading) -> Any:
        if not isinstance(source, Path):
            return source
        x = self.fitted(_read(source, reading))
        if not self.sparse:
            reading.require_room(8 * x.shape[0] * self.width, f"{source}: {x.shape[0]:,} rows")
        return self(x)

    def fitted(self, file: _File) -> Any:
        """The file's matrix, changed in place to have these columns."""
        for entry in np.flatnonzero(file.x.indices < self.first_index)[:1]:
            raise Refusal(
                f"{file.where(entry)}, has the index 0, and the training data counts from 1. If that also "
                "counts from 0, train with dataset.first_index=0."
            )
        end = self.first_index + self.width
        if len(beyond := np.flatnonzero(file.x.indices >= end)):
            log.warning(
                "%s: passing over %d values, the first here, whose index is beyond the training file's %d.",
                *(file.where(beyond[0]), len(beyond), end - 1),
            )
        x = file.x
        x.resize((x.shape[0], end))
        x.indices -= self.first_index
        return type(x)((x.data, x.indices, x.indptr), (x.shape[0], self.width))


class Libsvm(UserFiles):
    encoding: str = "utf-8"
    first_index: Literal[0, 1] | Auto = "auto"
    max_index: Count = 10_000_000
    sparse: Sparsity = "auto"
    normalize: Normalization | Auto = "auto"  # type: ignore[assignment]

    def load(self, stream: bool = False) -> Data:
        if self.normalize != "auto":
            return super().load(stream)
        data = dataclasses.replace(self, normalize="none").load(stream)
        return data if self._use == "raw" else with_features_in_range(data)

    def read(self) -> Stored:
        sources = self.sources()
        files = [_read(path, reading) for path, reading in sources]
        for file in files:
            for entry in np.flatnonzero(file.x.indices > self.max_index)[:1]:
                raise Refusal(
                    f"{file.where(entry)}, has the feature index {file.x.indices[entry]:,}, and the limit is "
                    f"{self.max_index:,}. Correct it, or raise dataset.max_index."
                )
        used = files[0].x.indices
        if not len(used):
            raise Refusal(f"{files[0].path} has labels and no index:value pairs.")
        first = min(1, int(used.min())) if self.first_index == "auto" else self.first_index
        width, rows = int(used.max()) + 1 - first, sum(len(file.y) for file in files)
        entries = sum(file.x.nnz for file in files)
        is_sparse = is_sparse_better(self.sparse, rows, width, entries)
        indices = Indices(first_index=first, width=width, encoding=self.encoding, sparse=is_sparse or None)
        xs = [indices.fitted(file) for file in files]
        if all(np.array_equal(x.data, x.data.astype(np.float32)) for x in xs):
            xs = [x.astype(np.float32) for x in xs]  # half the memory, at no loss
        size, form = xs[0].dtype.itemsize, "sparse" if is_sparse else "dense"
        sources[0][1].require_room_for_arrays(
            stored_bytes(rows, entries, size) + 8 * width if is_sparse else size * rows * width,
            f"{files[0].path}: {rows:,} {form} rows of {width:,} features",
            "" if is_sparse else "set dataset.sparse=true",
        )
        groups = copied_rows(xs[0], files[0].y, str(files[0].path)) if self.groups_copies else None
        xs = [SparseMatrix.of(x) for x in xs] if is_sparse else xs
        stored = self.labelled(xs, [f.y for f in files], [str(f.path) for f in files], lambda train: indices)
        return stored._replace(groups=groups)


def _read(path: Path, reading: Reading) -> _File:
    from scipy import sparse

    xs, ys, numbers, entries = [], [], [], 0
    for lines in _blocks(path, reading):
        x, y = _parsed(path, lines)
        xs.append(sparse.csr_array((x.data, x.indices.astype(np.int32), x.indptr.astype(np.int32)), x.shape))
        ys.append(y)
        numbers.append(np.array(list(lines)))
        entries += x.nnz + len(y)
        reading.require_room(2 * 12 * entries, f"The start of {path}")  # joining the blocks copies them
    if not xs:
        raise Refusal(f"{path} is empty.")
    width = max(x.shape[1] for x in xs)
    for x in xs:
        x.resize((x.shape[0], width))
    return _File(path, sparse.vstack(xs, "csr"), np.concatenate(ys), np.concatenate(numbers))


def _blocks(path: Path, reading: Reading) -> Iterator[dict[int, str]]:
    """The lines that hold an example, by their numbers, a few megabytes at a time."""
    lines, size = {}, 0
    for number, line in enumerate(reading.lines(path), 1):
        if text := line.partition("#")[0].strip():
            text = text if text.isascii() else " ".join(text.split())
            unlabelled = reading.role == "predict" and ":" in text.split(maxsplit=1)[0]
            lines[number], size = f"0 {text}" if unlabelled else text, size + len(text) + 100
        if size > BLOCK_CHARACTERS:
            yield lines
            lines, size = {}, 0
    if lines:
        yield lines


def _parsed(path: Path, lines: dict[int, str]) -> tuple[Any, np.ndarray]:
    numbers, texts = list(lines), list(lines.values())
    if not isinstance(parsed := _parse(texts), str):
        return parsed
    for number in (number for number, text in lines.items() if _SEVERAL_LABELS.match(text)):
        raise Refusal(
            f"{path} is a multi-label file: line {number} has the labels {shown(lines[number].split()[0])}. "
            "learnlab takes one label an example, and a point for a decimal mark. Make a file for each label."
        )
    low, high = 0, len(texts)  # the parser names no line, so find the first bad one by halving
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if isinstance(_parse(texts[low:middle]), str) else (middle, high)
    raise Refusal(
        f"{path}, line {numbers[low]}: {shown(texts[low])} cannot be read: {_parse([texts[low]])}. "
        "A line is one numeric label, then index:value pairs with rising indices."
    )


def _parse(lines: list[str]) -> tuple[Any, np.ndarray] | str:
    """The inputs and labels, or what is wrong."""
    from sklearn.datasets import load_svmlight_file

    try:
        x, y = load_svmlight_file(io.BytesIO("\n".join(lines).encode()), zero_based=True)
    except OverflowError:
        return "a feature index is too large"
    except ValueError as error:
        return str(error).rstrip(".")
    if not (np.all(np.abs(x.data) <= LARGEST) and np.all(np.abs(y) <= LARGEST)):
        return "a value is missing, infinite or too large"
    return x, y
