"""Inputs of which few are not zero: a whole split, and a batch of its rows.

Both multiply with dense matrices by `@`, at a cost in proportion to what they store.
"""

import dataclasses
import hashlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from learnlab._system.memory import require_host_memory
from learnlab.data.records import Records
from learnlab.errors import Refusal
from learnlab.settings import Auto

Sparsity = bool | Auto  # dataset.sparse

SEGMENT = 16  # entries
MAX_ENTRIES = 2**31 - 1
BLOCK_ENTRIES = 2**16  # in a block of padded rows, unless one row has more
_ROWS_AT_ONCE = 2**14  # that are converted on the host


def stored_bytes(rows: int, entries: int, itemsize: int) -> float:
    """About what a `SparseMatrix` takes."""
    return (entries + rows * SEGMENT / 2) * (itemsize + 4.25) + 4 * rows


def is_sparse_better(choice: Sparsity, rows: int, width: int, entries: int) -> bool:
    """`auto` is true where sparse rows take under half of what dense ones do."""
    if choice != "auto":
        return choice
    return bool(2 * stored_bytes(rows, entries, 4) < 4 * rows * width)


class _Entries:
    """Arrays of columns and values with one shape. Padding is a 0 in column 0."""

    is_sparse: ClassVar[bool] = True
    __array_ufunc__ = None  # so that NumPy leaves `array @ self` to this class

    columns: Any
    values: Any
    width: int

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def with_values(self, values: Any) -> Self:
        """`values` must be 0 where these are padding."""
        return dataclasses.replace(self, values=values)  # type: ignore[type-var]

    def astype(self, dtype: Any, copy: bool = False) -> Self:
        return self if dtype == self.dtype else self.with_values(self.values.astype(dtype))

    def _products(self, matrix: Array) -> Array:
        """For each row of `values`."""
        picked = jnp.asarray(matrix).at[self.columns].get(mode="promise_in_bounds")
        return jnp.sum(
            self.values[..., None] * picked, axis=1, dtype=jnp.result_type(picked, self.dtype, "float32")
        )

    def _weighted_sums(self, weights: Array) -> Array:
        """Of the rows of `values`, as dense rows. `weights` has a row for each."""
        terms = self.values[..., None] * weights[:, None]
        zeros = jnp.zeros((self.width, weights.shape[1]), terms.dtype)
        return zeros.at[self.columns].add(terms, mode="promise_in_bounds").T


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class SparseRows(_Entries):
    """A batch, with every row padded to one length."""

    columns: Any
    values: Any
    width: int = jax.tree.static()

    def __len__(self) -> int:
        return len(self.values)

    def __matmul__(self, matrix: Array) -> Array:
        return self._products(matrix)

    def __rmatmul__(self, matrix: Array) -> Array:
        return self._weighted_sums(matrix.T)

    def row_sums(self, of: Callable[[Array], Array]) -> Array:
        """Of a function of the values, in a shape that broadcasts against them."""
        return of(self.values).sum(axis=1, keepdims=True)

    def dense(self) -> Array:
        zeros = jnp.zeros((len(self), self.width), self.dtype)
        return zeros.at[jnp.arange(len(self))[:, None], self.columns].add(self.values)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class SparseMatrix(_Entries):
    """Each row is some whole segments of 16 entries, which compiled code reads as vectors.

    A last segment of zeros stands in wherever a row has no more. On the host it stands where an array would:
    indexing picks rows, and `np.asarray` makes it dense or refuses with the size.
    """

    columns: Any  # (segments, SEGMENT)
    values: Any
    starts: Any  # each row's first segment, and then the last segment
    owners: Any  # each segment's row
    width: int = jax.tree.static()
    longest: int = jax.tree.static()  # the most segments in a row

    @classmethod
    def of(cls, matrix: Any) -> "SparseMatrix":
        """From any of SciPy's sparse matrices."""
        matrix = matrix.tocsr()
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        lengths = np.diff(matrix.indptr)
        made = cls._empty(-(-lengths // SEGMENT), matrix.shape[1], np.promote_types(matrix.dtype, np.float32))

        def fill(first: int) -> None:
            last = min(first + _ROWS_AT_ONCE, len(lengths))
            places = _ranges(SEGMENT * made.starts[first:last], lengths[first:last])
            entries = slice(matrix.indptr[first], matrix.indptr[last])
            made.columns.ravel()[places] = matrix.indices[entries]
            made.values.ravel()[places] = matrix.data[entries]

        _in_threads(fill, range(0, len(lengths), _ROWS_AT_ONCE))
        return made

    @classmethod
    def _empty(cls, counts: np.ndarray, width: int, dtype: Any) -> "SparseMatrix":
        shape = int(counts.sum(dtype=np.int64)) + 1, SEGMENT
        if max(shape[0] * SEGMENT, width) > MAX_ENTRIES:
            raise Refusal(f"Sparse inputs may have {MAX_ENTRIES:,} entries or features at most.")
        starts = np.concatenate([[0], np.cumsum(counts)]).astype(np.int32)
        owners = np.append(np.repeat(np.arange(len(counts)), counts), len(counts) - 1).astype(np.int32)
        longest = int(counts.max(initial=1))
        return cls(
            _aligned_zeros(shape, np.int32), _aligned_zeros(shape, dtype), starts, owners, int(width), longest
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    def __len__(self) -> int:
        return len(self.starts) - 1

    # In compiled code.

    def __matmul__(self, matrix: Array) -> Array:
        return jax.ops.segment_sum(self._products(matrix), self.owners, len(self), indices_are_sorted=True)

    def __rmatmul__(self, matrix: Array) -> Array:
        return self._weighted_sums(jnp.asarray(matrix).T[self.owners])

    def row_sums(self, of: Callable[[Array], Array]) -> Array:
        sums = jax.ops.segment_sum(
            of(self.values).sum(axis=1), self.owners, len(self), indices_are_sorted=True
        )
        return sums[self.owners, None]

    def take(self, rows: Array) -> SparseRows:
        """Rows past the end are the last row again."""
        return self._padded(jnp, jnp.minimum(rows, len(self) - 1), self.longest)

    # On the host.

    def __getitem__(self, rows: Any) -> "SparseMatrix":
        rows = np.arange(len(self))[rows]
        if rows.ndim != 1:
            raise Refusal(
                "These inputs are sparse, and are indexed by several rows at once. Or set "
                "dataset.sparse=false."
            )
        counts = np.diff(self.starts)[rows]
        made, segments = self._empty(counts, self.width, self.dtype), _ranges(self.starts[rows], counts)
        pairs = (self.values, made.values[:-1]), (self.columns, made.columns[:-1])
        _in_threads(lambda pair: np.take(pair[0], segments, axis=0, out=pair[1], mode="clip"), pairs)
        return made

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        what = f"This needs {len(self):,} dense rows of {self.width:,} features, which with a copy take"
        require_host_memory(2 * 8 * len(self) * self.width, what, "Give it fewer examples.")
        return self.scipy().toarray().astype(dtype or self.dtype, copy=False)

    def scipy(self) -> Any:
        """A view of the same memory, which has the padding among its entries."""
        from scipy.sparse import csr_array

        arrays = self.values[:-1].ravel(), self.columns[:-1].ravel(), SEGMENT * self.starts
        matrix = csr_array(self.shape, dtype=self.dtype)  # given the arrays, it would copy or check them
        matrix.data, matrix.indices, matrix.indptr = arrays
        return matrix

    def minus(self, offsets: np.ndarray) -> "SparseMatrix":
        """With a number subtracted from each column. Few of them may be other than 0."""
        from scipy.sparse import csr_array

        return self.of(self.scipy().copy() - csr_array(np.ones((len(self), 1))) @ csr_array(offsets[None]))

    def padded_blocks(self, most: int) -> Iterator[tuple[np.ndarray, SparseRows]]:
        """Blocks of rows that are alike in length, each with its rows' numbers. They have few shapes."""
        lengths = 2 ** np.ceil(np.log2(np.maximum(np.diff(self.starts), 1))).astype(int)
        for length in np.unique(lengths):
            alike = np.flatnonzero(lengths == length)
            size = max(1, min(most, len(alike), BLOCK_ENTRIES // (length * SEGMENT)))
            for first in range(0, len(alike), size):
                rows = np.resize(alike[first : first + size], size)
                yield rows, self._padded(np, rows, length)

    def checksum(self) -> str:
        parts = *np.array_split(self.values, 2), *np.array_split(self.columns, 2), self.starts
        return hashlib.sha256(
            b"".join(_in_threads(lambda part: hashlib.sha256(part).digest(), parts))
        ).hexdigest()

    def records(self) -> Records:
        """For streaming, which makes each batch dense."""
        return Records(self.shape, self.dtype, self.checksum(), lambda rows: np.asarray(self[rows]))

    def _padded(self, numpy: Any, rows: Any, length: int) -> SparseRows:
        starts = numpy.asarray(self.starts)
        segments = starts[rows, None] + numpy.arange(length)
        segments = numpy.where(segments < starts[rows + 1, None], segments, len(self.owners) - 1)
        columns, values = (
            numpy.asarray(a)[segments].reshape(len(rows), -1) for a in (self.columns, self.values)
        )
        return SparseRows(columns, values, self.width)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class Shifted:
    """Sparse inputs less one dense row, as standardizing leaves them."""

    is_sparse: ClassVar[bool] = True
    __array_ufunc__ = None

    unshifted: SparseRows | SparseMatrix
    shift: Array

    def __len__(self) -> int:
        return len(self.unshifted)

    def __matmul__(self, matrix: Array) -> Array:
        return self.unshifted @ matrix - self.shift @ matrix

    def __rmatmul__(self, matrix: Array) -> Array:
        return matrix @ self.unshifted - matrix.sum(axis=1, keepdims=True) * self.shift


def is_sparse(x: Any) -> bool:
    """Whether it is one of this module's kinds of inputs."""
    return isinstance(x, _Entries | Shifted)


def is_scipy(x: Any) -> bool:
    """Whether it is one of SciPy's sparse matrices. Asking SciPy would import it."""
    return hasattr(x, "tocsr")


def flat(x: Any) -> Any:
    """With one axis for all of an example's inputs."""
    return x if is_sparse(x) else x.reshape(len(x), -1)


def _in_threads(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(function, items))


def _aligned_zeros(shape: tuple[int, int], dtype: Any) -> np.ndarray:
    """On a CPU, JAX shares an array that begins at a multiple of 64 bytes, and copies any other."""
    size = shape[0] * shape[1] * np.dtype(dtype).itemsize
    room = np.zeros(size + 64, np.uint8)
    first = -room.ctypes.data % 64
    return room[first : first + size].view(dtype).reshape(shape)


def _ranges(firsts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`count` numbers up from each `first`, one range after another."""
    return np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
