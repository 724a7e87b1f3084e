"""Files of token ids: bare arrays, llm.c's shards, Megatron's .bin and .idx, and .npy.

A format is known by its content. A file is memory-mapped for one read at a time, so neither its pages nor its
descriptor are held.
"""

import copy
import hashlib
import mmap
import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from learnlab.data.cache import scanned
from learnlab.data.records import digest
from learnlab.errors import Refusal

LLMC_HEADER_BYTES = 1024
_LLMC_DTYPES = {(20240520, 1): "<u2", (20240801, 7): "<u4"}  # by magic number and version
_MEGATRON_HEADER = struct.Struct("<9sQBQQ")  # magic, version, dtype, sequences, documents
_MEGATRON_DTYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2"}
_SNIFFED_BYTES = 2**16

SHORTEST_ROW = 8  # tokens. A narrower matrix is taken as flat.
BLOCK_TOKENS, _MAPPED_ROWS = 2**22, 64  # read from one mapping
MOST_CHECKED, _SAMPLES, _SAMPLE_TOKENS = 2**27, 256, 4096  # tokens, in a checksum that is not of the whole


class Shard(NamedTuple):
    path: Path
    dtype: np.dtype
    offset: int  # in bytes
    length: int  # in tokens
    width: int = 0  # of a matrix's rows
    megatron_index: Path | None = None

    def mapped(self) -> Any:
        try:
            return np.memmap(self.path, self.dtype, "r", self.offset, (self.length,))
        except ValueError as error:
            raise Refusal(f"{self.path} has been truncated since the run began.") from error

    def document_starts(self) -> np.ndarray:
        """As far as the format tells them."""
        if self.megatron_index is None:
            return np.arange(0, self.length, self.width or self.length)
        with self.megatron_index.open("rb") as file:
            *_, sequences, documents = _MEGATRON_HEADER.unpack(file.read(_MEGATRON_HEADER.size))
            pointers = np.fromfile(file, "<i8", sequences, offset=4 * sequences)
            return pointers.take(np.fromfile(file, "<i8", documents)[:-1], mode="clip") // self.dtype.itemsize


def open_shard(path: Path, vocabulary: int, dtype: str = "auto") -> Shard:
    """Read a file's header, and refuse it if its size disagrees. `dtype` is for a file without one."""
    with path.open("rb") as file:
        head, size = file.read(_SNIFFED_BYTES), path.stat().st_size
    if head.startswith(b"\x93NUMPY"):
        shard = _npy(path)
    elif llmc_dtype := _LLMC_DTYPES.get(struct.unpack("<2i", head[:8].ljust(8))):
        length = int.from_bytes(head[8:12], "little")
        shard = Shard(path, np.dtype(llmc_dtype), LLMC_HEADER_BYTES, length)
    elif path.with_suffix(".idx").is_file():
        shard = _megatron(path)
    else:
        own = _bare_dtype(path, head, vocabulary) if dtype == "auto" else np.dtype(dtype).newbyteorder("<")
        shard = Shard(path, own, 0, -(-size // own.itemsize))
    if size != (needed := shard.offset + shard.length * shard.dtype.itemsize):
        fault = "truncated" if size < needed else "longer than its header says"
        raise Refusal(
            f"{path} is {fault}: {shard.length:,} tokens of {shard.dtype.name} need {needed:,} bytes, and it "
            f"has {size:,}. Copy or download it again."
        )
    if not shard.length:
        raise Refusal(f"{path} is empty.")
    return shard


def _npy(path: Path) -> Shard:
    """The rows of a matrix are read one after another."""
    header = np.lib.format
    try:
        with path.open("rb") as file:
            read = (
                header.read_array_header_1_0
                if header.read_magic(file)[0] == 1
                else header.read_array_header_2_0
            )
            (shape, is_fortran, dtype), offset = read(file), file.tell()
    except ValueError as error:
        raise Refusal(f"{path} is truncated, or has a damaged header: {error}.") from error
    if dtype.kind not in "iu" or is_fortran:
        found = "an array in Fortran order" if is_fortran else f"values of {dtype}"
        raise Refusal(f"{path} holds {found}. Save the token ids as integers, in C order.")
    width = shape[-1] if len(shape) > 1 and shape[-1] >= SHORTEST_ROW else 0
    return Shard(path, dtype, offset, int(np.prod(shape)), width)


def _megatron(path: Path) -> Shard:
    index = path.with_suffix(".idx")
    with index.open("rb") as file:
        magic, version, code, sequences, documents = _MEGATRON_HEADER.unpack(
            file.read(_MEGATRON_HEADER.size).ljust(_MEGATRON_HEADER.size)
        )
    if (magic, version) != (b"MMIDIDX\0\0", 1) or code not in _MEGATRON_DTYPES:
        raise Refusal(f"{index} is not a Megatron index of token ids. Move it, to read {path.name} alone.")
    pointers = _MEGATRON_HEADER.size + 4 * sequences  # the lengths come first
    if index.stat().st_size < pointers + 8 * (sequences + documents):
        raise Refusal(f"{index} is truncated: it lists {sequences:,} sequences. Copy it again.")
    dtype = np.dtype(_MEGATRON_DTYPES[code])
    if not sequences:
        return Shard(path, dtype, 0, 0)
    (last_length,) = np.fromfile(index, "<i4", 1, offset=pointers - 4)
    (last_start,) = np.fromfile(index, "<i8", 1, offset=pointers + 8 * (sequences - 1))
    return Shard(path, dtype, 0, int(last_start) // dtype.itemsize + int(last_length), megatron_index=index)


def _bare_dtype(path: Path, head: bytes, vocabulary: int) -> np.dtype:
    """The widest in which the first values are small enough to be ids. Two ids read as one are huge."""
    text = head.decode(errors="replace")
    if (
        len(text) > 64
        and "\0" not in text
        and "\ufffd" not in text[:-1]
        and "".join(text.split()).isprintable()
    ):
        raise Refusal(f"{path} holds text, not token ids. Read it with dataset=corpus.")
    # With a wrong vocabulary the width must still be found, so that the refusal shows the true ids.
    bound = max(vocabulary, 2**19 if vocabulary > 1024 else 2**16)
    for dtype in map(np.dtype, ("<u8", "<u4")):
        values = np.frombuffer(head, dtype, len(head) // dtype.itemsize)
        if values.any() and np.mean(values[values > 0] < bound) > 0.9:
            return dtype
    return np.dtype("<u2")


class TokenFiles:
    """Some shards end to end, or a part of that. Stands for an array of ids, and checks what is read.

    `kept` has the start and the end of each span that counts, in the joined shards. By default all does.
    """

    def __init__(self, shards: Sequence[Shard], vocabulary: int, kept: np.ndarray | None = None) -> None:
        self._shards, self._vocabulary = shards, vocabulary
        self._starts = np.cumsum([0, *(shard.length for shard in shards)])
        self._kept = self._starts[None, [0, -1]] if kept is None else kept
        self._firsts = np.append(0, np.cumsum(np.diff(self._kept)))  # of each span, among the kept tokens
        self._span = range(self._firsts[-1])

    def __len__(self) -> int:
        return len(self._span)

    def __getitem__(self, places: Any) -> Any:
        """A slice reads nothing. An array of places gives their ids."""
        if isinstance(places, slice):
            part = copy.copy(self)
            part._span = self._span[places]
            return part
        rows = self._in_files(places.reshape(-1, places.shape[-1]))
        ids = np.empty(rows.shape, np.int32)
        for first in range(0, len(rows), _MAPPED_ROWS):
            block, found = rows[first : first + _MAPPED_ROWS], ids[first : first + _MAPPED_ROWS]
            numbers = np.searchsorted(self._starts, block, "right") - 1
            for number in np.flatnonzero(np.bincount(numbers.ravel())).tolist():
                own = block[(is_own := numbers == number)] - self._starts[number]
                found[is_own] = self._read(self._shards[number], own, is_scattered=True)
        return ids.reshape(places.shape)

    def __array__(self, dtype: Any = None, **kwargs: Any) -> np.ndarray:
        ids, done = np.empty(len(self), dtype), 0
        for block in self.blocks():
            ids[done : (done := done + len(block))] = block
        return ids

    def checksum(self, of_all: bool = True) -> str:
        """Of the ids, whatever their files' format. Reading them refuses any outside the vocabulary."""
        is_whole, firsts = of_all or len(self) <= MOST_CHECKED, range(0, len(self), 1 + len(self) // _SAMPLES)

        def hashed() -> str:
            whole = hashlib.sha256(b"%d" % len(self))
            for part in [self] if is_whole else [self[at : at + _SAMPLE_TOKENS] for at in firsts]:
                for block in part.blocks():
                    whole.update(block.astype("<u4").data)
            return whole.hexdigest()

        return str(scan_of([self], "checksum", hashed)) if is_whole else hashed()

    def blocks(self) -> Iterator[np.ndarray]:
        """All the ids, in order."""
        low, last = self._in_files(np.array([0, len(self) - 1])).tolist() if len(self) else (0, -1)
        bounds = self._kept.ravel()
        for shard, start in zip(self._shards, self._starts.tolist(), strict=False):
            stop = min(last + 1, start + shard.length)
            for first in range(max(low, start), stop, BLOCK_TOKENS):
                end = min(first + BLOCK_TOKENS, stop)
                before, after = np.searchsorted(bounds, [first, end - 1], "right")  # odd inside a span
                lengths = np.diff(bounds[before:after], prepend=first, append=end)
                if (is_kept := np.repeat(np.arange(before, after + 1) % 2 == 1, lengths)).all():
                    yield self._read(shard, slice(first - start, end - start))
                elif is_kept.any():
                    yield self._read(shard, first - start + np.flatnonzero(is_kept))

    def _in_files(self, places: np.ndarray) -> np.ndarray:
        places = places + self._span.start
        numbers = np.searchsorted(self._firsts, places, "right") - 1
        return places - self._firsts[numbers] + self._kept[numbers, 0]

    def _read(self, shard: Shard, places: Any, is_scattered: bool = False) -> np.ndarray:
        mapped = shard.mapped()
        if is_scattered:
            mapped.base.madvise(mmap.MADV_RANDOM)  # readahead would fetch hundreds of times a window's bytes
        ids = np.asarray(mapped[places])
        if ids.max() >= self._vocabulary or ids.min() < 0:
            wrong = int(np.argmax((ids >= self._vocabulary) | (ids < 0)))
            place = places.start + wrong if isinstance(places, slice) else places[wrong]
            raise Refusal(
                f"{shard.path}, read as {shard.dtype.name}, has the id {ids[wrong]} at token {place:,}. "
                f"dataset.vocabulary={self._vocabulary} allows 0 to {self._vocabulary - 1}."
            )
        return ids


def scan_of(parts: Sequence[TokenFiles], name: str, scan: Callable[[], Any]) -> np.ndarray:
    """Return what `scan` finds in these ids, which is remembered until their files change."""
    spans = [(own._shards, own._vocabulary, own._span, digest(own._kept.tobytes())) for own in parts]
    return scanned((shard.path for own in parts for shard in own._shards), (name, spans), scan)
