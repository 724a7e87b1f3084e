"""Files of token ids: bare arrays, llm.c's shards, Megatron's .bin and .idx, and .npy.

A format is known by its content. A file is memory-mapped for one read at a time, so neither its pages nor its
descriptor are held.
"""

import hashlib
import mmap
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from learnlab.errors import Refusal

LLMC_HEADER_BYTES = 1024
_LLMC_DTYPES = {(20240520, 1): "<u2", (20240801, 7): "<u4"}  # by magic number and version
_MEGATRON_HEADER = struct.Struct("<9sQBQQ")  # magic, version, dtype, sequences, documents
_MEGATRON_DTYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2"}
_SNIFFED_BYTES = 2**16

MOST_CHECKED = 2**27  # tokens that are all read before training. Of more, samples are.
_SAMPLES, _SAMPLE_TOKENS = 256, 4096
_MAPPED_TOKENS, _MAPPED_ROWS = 2**22, 64  # read from one mapping


class Shard(NamedTuple):
    path: Path
    dtype: np.dtype
    offset: int  # in bytes
    length: int  # in tokens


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
    return Shard(path, dtype, offset, int(np.prod(shape)))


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
    return Shard(path, dtype, 0, int(last_start) // dtype.itemsize + int(last_length))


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
    """Some shards end to end, or a part of that. Stands for an array of ids, and checks what is read."""

    def __init__(self, shards: Sequence[Shard], vocabulary: int, span: range | None = None) -> None:
        self._shards, self._vocabulary = shards, vocabulary
        self._starts = np.cumsum([0, *(shard.length for shard in shards)])
        self._span = range(self._starts[-1]) if span is None else span

    def __len__(self) -> int:
        return len(self._span)

    def __getitem__(self, places: Any) -> Any:
        """A slice reads nothing. An array of places gives their ids."""
        if isinstance(places, slice):
            return TokenFiles(self._shards, self._vocabulary, self._span[places])
        rows = places.reshape(-1, places.shape[-1]) + self._span.start
        ids = np.empty(rows.shape, np.int32)
        for first in range(0, len(rows), _MAPPED_ROWS):
            block, found = rows[first : first + _MAPPED_ROWS], ids[first : first + _MAPPED_ROWS]
            numbers = np.searchsorted(self._starts, block, "right") - 1
            for number in np.flatnonzero(np.bincount(numbers.ravel())).tolist():
                is_own = numbers == number
                found[is_own] = self._read(self._shards[number], block[is_own] - self._starts[number])
        return ids.reshape(places.shape)

    def __array__(self, dtype: Any = None, **kwargs: Any) -> np.ndarray:
        ids, done = np.empty(len(self), dtype), 0
        for block in self._blocks():
            ids[done : (done := done + len(block))] = block
        return ids

    def checksum(self) -> str:
        """Of the ids, whatever their files' format. Reading them refuses any outside the vocabulary."""
        digest, firsts = hashlib.sha256(b"%d" % len(self)), range(0, len(self), 1 + len(self) // _SAMPLES)
        parts = [self] if len(self) <= MOST_CHECKED else [self[at : at + _SAMPLE_TOKENS] for at in firsts]
        for part in parts:
            for block in part._blocks():
                digest.update(block.astype("<u4").data)
        return digest.hexdigest()

    def _blocks(self) -> Iterator[np.ndarray]:
        for shard, start in zip(self._shards, self._starts.tolist(), strict=False):
            end = min(self._span.stop - start, shard.length)
            for first in range(max(self._span.start - start, 0), end, _MAPPED_TOKENS):
                yield self._read(shard, slice(first, min(first + _MAPPED_TOKENS, end)))

    def _read(self, shard: Shard, places: Any) -> np.ndarray:
        try:
            mapped: Any = np.memmap(shard.path, shard.dtype, "r", shard.offset, (shard.length,))
        except ValueError as error:
            raise Refusal(f"{shard.path} has been truncated since the run began.") from error
        if not isinstance(places, slice):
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
