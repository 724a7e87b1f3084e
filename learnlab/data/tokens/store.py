"""A text's tokens, made once and kept in the cache folder, from where they are memory-mapped.

An entry is the ids of the three splits in order, then a line of JSON that describes them, then that line's
length in eight bytes. A held-out split that has no files is cut from the end of the training text before
that is tokenized, so that every tokenizer is scored on the same text.
"""

import hashlib
import itertools
import json
import logging
import operator
import os
import re
from collections.abc import Container, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from learnlab._system.cache import entries
from learnlab._system.files import cache_folder
from learnlab.data.cache import mark
from learnlab.data.reader import listed
from learnlab.data.tokens.conversations import Conversation
from learnlab.data.tokens.documents import CHUNK, Text
from learnlab.data.tokens.tokenizers import Tokenizer, require_little_lost
from learnlab.errors import Refusal

log = logging.getLogger(__name__)

VERIFIED_BYTES = 2**28  # an entry up to this size is checked whole each time that it is opened
SLOW_BYTES = 2**24  # tokenizing more than this is announced
BATCH_CHARACTERS = CHUNK * min(32, 2 * (os.cpu_count() or 1))  # tokenized at once
SPLITS = ("train", "val", "test")
_REST_OF_WORD = re.compile(r"\S{0,64}")

Shares = tuple[float, float]  # dataset.validation and dataset.test


class Extent(NamedTuple):
    """Of one split. The end of a document counts as one character and one byte."""

    tokens: int
    characters: int
    lost: int  # the characters that the tokens do not give back
    bytes: int  # of the others, in UTF-8
    altered: int  # the bytes that do not come back as they were, spacing and letter case included


class Tokens(NamedTuple):
    ids: np.ndarray
    tokenizer: Tokenizer
    checksum: str  # of the ids
    text_checksum: str  # of the text and its splits, whatever the tokenizer
    extents: dict[str, Extent]
    copies: dict[str, list[int]]  # see _Survey


def tokenized(text: Text, tokenizer: Tokenizer | None, shares: Shares, is_fixed: bool = False) -> Tokens:
    """Tokenize a text, or find it in the cache. Files are known by their paths, sizes and times of change.

    With no `tokenizer`, a token is one of the text's characters. One that `is_fixed` gets no new token.
    """
    marks = [[mark(path) for path in getattr(text, split)] for split in SPLITS]
    key = [marks, type(text).__name__, text[3:], tokenizer and tokenizer.saved(), shares, is_fixed]
    name = hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]
    root, entry = cache_folder(), f"arrays/tokens-{name}.bin"
    entries.mark_used(root, entry)
    if found := _opened(root / entry, tokenizer):
        return found
    if (size := sum(entry[1] for own in marks for entry in own)) > SLOW_BYTES:
        log.warning("Tokenizing %.0f MB of text. The tokens are kept in %s.", size / 1e6, root)
    shares = 0 if text.val else shares[0], 0 if text.test else shares[1]
    survey = _survey(text, tokenizer is None, drops_copies=text.find_copies and any(shares))
    own = tokenizer or Tokenizer(alphabet=survey.alphabet)
    own = own.with_end_of_document(is_fixed) if survey.has_documents else own
    cuts = cut_points(survey.training_bytes, *shares)
    try:
        with entries.writing(root, entry) as draft:
            _write(draft, text, own, cuts, survey)
            written = _opened(draft, tokenizer)  # before another process can trim it
    except OSError as error:
        raise Refusal(
            f"The tokens cannot be kept in {root}: {error.strerror}. Set LEARNLAB_CACHE_DIR to a writable "
            "folder with room for them."
        ) from error
    if written is None:  # there are no ids
        require_little_lost(1.0, "training")
    assert written
    return written


def cut_points(length: int, validation: float, test: float) -> tuple[int, int]:
    """Where the validation and the test split begin, in a text of this length."""
    end = length - (max(1, round(test * length)) if test else 0)
    return end - (max(1, round(validation * end)) if validation else 0), end


class _Survey(NamedTuple):
    training_bytes: int
    alphabet: str
    has_documents: bool
    checksum: str
    left_out: set[int]  # the numbers of the training files' documents that are copies of earlier ones
    copies: dict[str, list[int]]  # of each split's files: the documents already seen in training, and all


def _survey(text: Text, lists_characters: bool, drops_copies: bool) -> _Survey:
    """A first pass over the files, for what must be known before the first token is written."""
    sizes, characters, has_documents, whole = dict.fromkeys(SPLITS, 0), set[str](), False, hashlib.sha256()
    seen, left_out, copies = set[bytes](), set[int](), {split: [0, 0] for split in SPLITS}
    drops_a_file = False
    for split in SPLITS:
        files = getattr(text, split)
        for number, pieces in itertools.groupby(text.numbered(files), operator.itemgetter(0)):
            digest, size = hashlib.sha256(), 0
            for _, added, piece in pieces:
                digest.update((content := _utf8(piece))[added:])
                size += len(content)
                has_documents |= _ends_document(piece)
                if piece and lists_characters:
                    characters.update(piece)
            is_copy = (fingerprint := digest.digest()[:8]) in seen
            copies[split][0] += is_copy and (split != "train" or drops_copies)
            copies[split][1] += 1
            if is_copy and split == "train" and drops_copies:
                left_out.add(number)
                drops_a_file |= not _ends_document(piece)
                continue
            if text.find_copies and split == "train":
                seen.add(fingerprint)
            whole.update(digest.digest())
            sizes[split] += size
        if files and not sizes[split]:
            raise Refusal(f"{files[0] if len(files) == 1 else f'Each of {listed(files)}'} is empty.")
    if drops_a_file:  # the files around it may now need a line end between them, or none
        sizes["train"] = sum(len(_utf8(piece)) for piece in text.pieces(text.train, left_out))
    alphabet, checksum = "".join(sorted(characters)), f"{whole.hexdigest()} {sizes}"
    return _Survey(sizes["train"], alphabet, has_documents, checksum, left_out, copies)


def _labelled_pieces(
    text: Text, cuts: tuple[int, int], whole_words: bool, left_out: Container[int]
) -> Iterator[tuple[str, str | None]]:
    """Each chunk with its split, in the order of the splits. A conversation is never cut."""
    split, position, is_first = 0, 0, True
    for piece in text.pieces(text.train, left_out):
        while split < 2 and position + len(content := _utf8(piece)) > cuts[split]:
            if isinstance(piece, Conversation):
                if is_first:
                    raise Refusal(
                        f"{piece.where} is a conversation longer than a whole split. Give more "
                        "conversations, or change dataset.validation and dataset.test."
                    )
            elif piece:
                length = len(content[: max(0, cuts[split] - position)].decode(errors="ignore"))
                if whole_words and length and (rest := _REST_OF_WORD.match(piece, length)):
                    length = rest.end()
                yield SPLITS[split], piece[:length]
                position, piece = position + len(_utf8(piece[:length])), piece[length:]
            if split == 1:
                yield from (("val", own) for own in text.pieces(text.val))
            is_first = split == 0 and cuts[0] < cuts[1]
            split += 1
        yield SPLITS[split], piece
        position, is_first = position + len(_utf8(piece)), False
    for name in SPLITS[max(1, split) :]:
        yield from ((name, own) for own in text.pieces(getattr(text, name)))


def _encoded(
    pieces: Iterator[tuple[str, str | None]], tokenizer: Tokenizer
) -> Iterator[tuple[str, str | None, str, np.ndarray]]:
    """Add each chunk's text as it is tokenized, and its ids, without any end of a document.

    A thread tokenizes one batch on all cores, while the last one is written.
    """

    def encode_next() -> list[Any]:
        batch, characters = [], 0
        for split, piece in pieces:
            batch.append((split, piece, tokenizer.spelled(piece or "")))
            if (characters := characters + len(piece or " ")) >= BATCH_CHARACTERS:
                break
        ids, none = iter(tokenizer.encode_batch([text for *_, text in batch if text])), np.zeros(0, int)
        return [(*own, next(ids) if own[2] else none) for own in batch]

    with ThreadPoolExecutor(1, "tokenize") as pool:
        pending = pool.submit(encode_next)
        while batch := pending.result():
            pending = pool.submit(encode_next)
            yield from batch


def _write(path: Path, text: Text, tokenizer: Tokenizer, cuts: tuple[int, int], survey: _Survey) -> None:
    dtype, digest = np.min_scalar_type(tokenizer.size - 1).newbyteorder("<"), hashlib.sha256()
    extents = {split: np.zeros(len(Extent._fields), np.int64) for split in SPLITS}
    closing = [tokenizer.end_of_document or 0]
    end, end_id = tokenizer.decode(closing), np.array(closing, dtype).tobytes()
    with path.open("wb") as file:
        pieces = _labelled_pieces(text, cuts, bool(tokenizer.tokenizer), survey.left_out)
        for split, piece, spelled, ids in _encoded(pieces, tokenizer):
            (lost, altered), ends = tokenizer.lost(spelled, ids), _ends_document(piece)
            is_closed = spelled != (piece or "") and spelled.rstrip().endswith(end)  # by a chat template
            content = ids.astype(dtype).tobytes() + (end_id if ends and not is_closed else b"")
            size = len(_utf8(piece)) - len(lost.encode())
            extents[split] += len(content) // dtype.itemsize, len(spelled) + ends, len(lost), size, altered
            file.write(content)
            digest.update(content)
        about = {
            "dtype": dtype.str,
            "bytes": file.tell(),
            "checksum": digest.hexdigest(),
            "text_checksum": f"{survey.checksum} {cuts}",
            "copies": survey.copies,
            "extents": {split: extent.tolist() for split, extent in extents.items()},
            "alphabet": tokenizer.alphabet,
            "end_of_document": tokenizer.end_of_document,
        }
        line = json.dumps(about).encode()
        file.write(line + len(line).to_bytes(8))


def _opened(path: Path, given: Tokenizer | None) -> Tokens | None:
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
        tokenizer = given or Tokenizer(alphabet=about["alphabet"])
        tokenizer = replace(tokenizer, end_of_document=about["end_of_document"])
        extents = {split: Extent(*about["extents"][split]) for split in SPLITS}
        return Tokens(ids, tokenizer, about["checksum"], about["text_checksum"], extents, about["copies"])
    except (OSError, ValueError, OverflowError, KeyError, TypeError):
        return None


def _utf8(piece: str | None) -> bytes:
    """The end of a document is a byte that UTF-8 never has."""
    content = piece.encode(errors="replace") if piece else b""
    return content + b"\xff" if _ends_document(piece) else content


def _ends_document(piece: str | None) -> bool:
    return piece is None or isinstance(piece, Conversation)
