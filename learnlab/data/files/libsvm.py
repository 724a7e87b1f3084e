"""`dataset=libsvm`: lines of a label and index:value pairs."""

import io
import logging
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from learnlab.data.dataset import Encoding, Stored
from learnlab.data.files.numerals import LARGEST
from learnlab.data.files.user import UserFiles
from learnlab.data.normalization import Normalization
from learnlab.data.reading import Reading, shown
from learnlab.errors import Refusal
from learnlab.settings import Auto, Count

log = logging.getLogger(__name__)

LARGE_INPUT = 10  # the usual files are scaled to at most 1


class _File(NamedTuple):
    path: Path
    x: Any  # a sparse matrix, whose columns are the indices as written
    y: np.ndarray
    lines: list[int]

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

    def __call__(self, raw: Any) -> np.ndarray:
        return raw.toarray()

    def new_inputs(self, source: Any, reading: Reading) -> np.ndarray:
        if not isinstance(source, Path):
            return source
        x = self.fitted(_read(source, reading))
        reading.require_room(8 * x.shape[0] * self.width, f"{source}: {x.shape[0]:,} rows")
        return self(x)

    def fitted(self, file: _File) -> Any:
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
        x = file.x.copy()
        x.resize((x.shape[0], end))
        return x[:, self.first_index :]


class Libsvm(UserFiles):
    encoding: str = "utf-8"
    first_index: Literal[0, 1] | Auto = "auto"
    max_index: Count = 100_000
    normalize: Normalization = "none"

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
        indices = Indices(first_index=first, width=int(used.max()) + 1 - first, encoding=self.encoding)
        xs = [indices.fitted(file) for file in files]
        if all(np.array_equal(x.data, x.data.astype(np.float32)) for x in xs):
            xs = [x.astype(np.float32) for x in xs]  # half the memory, at no loss
        rows = sum(x.shape[0] for x in xs)
        sources[0][1].require_room(
            xs[0].dtype.itemsize * rows * indices.width,
            f"{files[0].path}: {rows:,} dense rows of {indices.width:,} features",
        )
        if self.normalize == "none" and (most := abs(xs[0]).max()) > LARGE_INPUT:
            log.warning(
                "%s: the features are not scaled: they reach %g, and training may stall or diverge. Set "
                "dataset.normalize=standard.",
                *(files[0].path, most),
            )
        return self.labelled(xs, [f.y for f in files], [str(f.path) for f in files], lambda train: indices)


def _read(path: Path, reading: Reading) -> _File:
    lines = {}
    for number, line in enumerate(reading.text(path).split("\n"), 1):
        if fields := line.partition("#")[0].split():
            unlabelled = reading.role == "predict" and ":" in fields[0]
            lines[number] = " ".join(["0"] * unlabelled + fields)
    if not lines:
        raise Refusal(f"{path} is empty.")
    numbers, texts = list(lines), list(lines.values())
    parsed = _parse(texts)
    if isinstance(parsed, str):
        low, high = 0, len(texts)  # the parser names no line, so find the first bad one by halving
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if isinstance(_parse(texts[low:middle]), str) else (middle, high)
        raise Refusal(
            f"{path}, line {numbers[low]}: {shown(texts[low])} cannot be read: {_parse([texts[low]])}. "
            "A line is one numeric label, then index:value pairs with rising indices."
        )
    return _File(path, *parsed, numbers)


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
