"""Inputs that stay on the disk, or in the host's memory, until some rows of them are wanted."""

import dataclasses
import hashlib
import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from learnlab.errors import Refusal

SAMPLE_BYTES = 2**26


def refuse_whole_split() -> NoReturn:
    raise Refusal(
        "This method or analysis needs a whole split at once, and train.stream=true reads a batch at a time. "
        "Use one that needs only batches, or train without streaming."
    )


def digest(content: bytes) -> np.uint64:
    return np.frombuffer(hashlib.sha256(content).digest(), "<u8")[0]


@dataclasses.dataclass(frozen=True)
class Records:
    """Stands where an array of inputs would. Indexing it picks rows and reads nothing."""

    shape: tuple[int, ...]
    dtype: np.dtype
    checksum: str  # of the source
    source: Callable[[np.ndarray], np.ndarray] = dataclasses.field(compare=False)
    rows: np.ndarray | None = dataclasses.field(default=None, compare=False)  # of the source; None for all
    fingerprints: np.ndarray | None = dataclasses.field(default=None, compare=False)  # of the source's rows

    @classmethod
    def of(cls, x: Any) -> "Records":
        if isinstance(x, Records):
            return x
        return cls(x.shape, x.dtype, hashlib.sha256(x.data).hexdigest(), x.__getitem__)

    @classmethod
    def hashed(cls, shape: tuple[int, ...], dtype: Any, digests: np.ndarray, source: Any) -> "Records":
        """Take the `digest` of each row's stored content."""
        return cls(shape, np.dtype(dtype), hashlib.sha256(digests.data).hexdigest(), source, None, digests)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> "Records":
        if not isinstance(rows, np.ndarray | slice):
            refuse_whole_split()
        chosen = (np.arange(len(self)) if self.rows is None else self.rows)[rows]
        return dataclasses.replace(self, shape=(len(chosen), *self.shape[1:]), rows=chosen)

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        refuse_whole_split()

    astype = reshape = __array__

    def read(self, rows: np.ndarray) -> np.ndarray:
        return self.source(rows if self.rows is None else self.rows[rows])

    def sample(self) -> np.ndarray:
        """The first rows, up to 64 MB of them. A training split is in random order."""
        affordable = max(2, SAMPLE_BYTES // (math.prod(self.shape[1:]) * self.dtype.itemsize))
        return self.read(np.arange(min(len(self), affordable)))

    def converted(self, convert: Callable[[np.ndarray], np.ndarray]) -> "Records":
        """These records, with a function applied to whatever is read."""
        dtype = convert(np.empty((0, *self.shape[1:]), self.dtype)).dtype
        return dataclasses.replace(self, dtype=dtype, source=lambda rows: convert(self.source(rows)))
