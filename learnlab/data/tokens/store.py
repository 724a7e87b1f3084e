"""A text's tokens, made once and kept in the cache folder, from where they are memory-mapped.

An entry is the ids, then a line of JSON that describes them, then that line's length in eight bytes.
"""

import hashlib
import json
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from learnlab.cache import entries
from learnlab.data.tokens.reading import pieces
from learnlab.data.tokens.tokenizers import Tokenizer, tokenizer_file
from learnlab.errors import Refusal
from learnlab.files import cache_folder

log = logging.getLogger(__name__)

VERIFIED_BYTES = 2**28  # an entry up to this size is checked whole each time that it is opened
SLOW_BYTES = 2**24  # tokenizing more than this is announced


class Tokens(NamedTuple):
    ids: np.ndarray
    tokenizer: Tokenizer
    checksum: str  # of the ids


def tokenized(files: Sequence[Path], encoding: str, kind: str) -> Tokens:
    """`kind` is as in dataset.tokenizer. The files are known by their paths, sizes and times of change."""
    given = None if kind in ("characters", "bytes") else tokenizer_file(kind)
    marks = [(str(path), (s := path.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for path in files]
    name = hashlib.sha256(json.dumps([marks, encoding, given or kind]).encode()).hexdigest()[:32]
    root, entry = cache_folder(), f"arrays/tokens-{name}.bin"
    entries.mark_used(root, entry)
    if found := _opened(root / entry, given):
        return found
    if (size := sum(mark[1] for mark in marks)) > SLOW_BYTES:
        log.warning("Tokenizing %.0f MB of text. The tokens are kept in %s.", size / 1e6, root)
    alphabet = None
    if kind == "characters":
        seen: set[str] = set()
        for piece in pieces(files, encoding):
            seen.update(piece)
        alphabet = "".join(sorted(seen))
    try:
        with entries.writing(root, entry) as draft:
            _write(draft, files, encoding, Tokenizer(alphabet=alphabet, tokenizer=given))
            written = _opened(draft, given)  # before another process can trim it
    except OSError as error:
        raise Refusal(
            f"The tokens cannot be kept in {root}: {error.strerror}. Set LEARNLAB_CACHE_DIR to a writable "
            "folder with room for them."
        ) from error
    if written is None:
        raise Refusal(f"{files[0] if len(files) == 1 else 'Each of the files'} is empty.")
    return written


def _write(path: Path, files: Sequence[Path], encoding: str, tokenizer: Tokenizer) -> None:
    dtype, digest = np.min_scalar_type(tokenizer.size - 1).newbyteorder("<"), hashlib.sha256()
    with path.open("wb") as file:
        for piece in pieces(files, encoding):
            content = tokenizer(piece).astype(dtype).tobytes()
            file.write(content)
            digest.update(content)
        about = {"dtype": dtype.str, "bytes": file.tell(), "checksum": digest.hexdigest()}
        line = json.dumps(about | {"alphabet": tokenizer.alphabet}).encode()
        file.write(line + len(line).to_bytes(8))


def _opened(path: Path, given: str | None) -> Tokens | None:
    """None if the entry is missing, damaged or empty."""
    try:
        with path.open("rb") as file:
            end = file.seek(-8, os.SEEK_END)
            start = file.seek(end - int.from_bytes(file.read()))
            about = json.loads(file.read(end - start))
            if not 0 < start == about["bytes"]:
                return None
            dtype = np.dtype(about["dtype"])
            ids = np.memmap(file, dtype, "r", shape=start // dtype.itemsize)
        if start <= VERIFIED_BYTES and hashlib.sha256(ids.data).hexdigest() != about["checksum"]:
            return None
        return Tokens(ids, Tokenizer(alphabet=about["alphabet"], tokenizer=given), about["checksum"])
    except (OSError, ValueError, OverflowError, KeyError, TypeError):
        return None
