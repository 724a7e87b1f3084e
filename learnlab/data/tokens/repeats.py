"""Finds copies in token files: whole documents where their ends are known, and otherwise passages."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from learnlab.data.tokens.shards import BLOCK_TOKENS, Shard, TokenFiles

RUN_TOKENS = 32  # a passage is a copy if so many tokens in a row are in the training split too
PASSAGES = 1024  # that are sampled from a held-out split


def documents(shard: Shard, spans: np.ndarray, end_of_document: int | None) -> np.ndarray:
    """Cut the spans of a shard's data at each row, at Megatron's documents, and after each such id."""
    cuts = [spans.ravel(), shard.document_starts()]
    for first in range(0, shard.length, BLOCK_TOKENS) if end_of_document is not None else ():
        cuts.append(
            1 + first + np.flatnonzero(shard.mapped()[first : first + BLOCK_TOKENS] == end_of_document)
        )
    pairs = sliding_window_view(np.unique(np.concatenate([[0, shard.length], *cuts])), 2)
    return pairs[np.searchsorted(spans.ravel(), pairs[:, 0], "right") % 2 == 1]


def without_copies(shards: Sequence[Shard], spans: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Each shard's documents, without those that came earlier. Only those of a shared length are read."""
    lengths, counts = np.unique(np.diff(np.concatenate(spans)), return_counts=True)
    seen, kept = set[bytes](), []
    for shard, own in zip(shards, spans, strict=True):
        is_kept = np.ones(len(own), bool)
        with shard.path.open("rb") as file:
            for number in np.flatnonzero(np.isin(np.diff(own), lengths[counts > 1])):
                (start, end), digest = own[number].tolist(), hashlib.sha256()
                file.seek(shard.offset + start * shard.dtype.itemsize)
                for first in range(start, end, BLOCK_TOKENS):
                    digest.update(file.read(min(BLOCK_TOKENS, end - first) * shard.dtype.itemsize))
                is_kept[number] = (fingerprint := digest.digest()[:8]) not in seen
                seen.add(fingerprint)
        kept.append(own[is_kept])
    return kept


def copied_passages(train: TokenFiles, held_out: Sequence[TokenFiles]) -> list[tuple[int, int]]:
    """For each held-out split: how many of its sampled passages are copies, and how many were sampled.

    A passage has a run at each of 32 offsets, so the training split need only be read in whole runs.
    """
    weights = np.random.RandomState(0).randint(2**63, size=RUN_TOKENS, dtype=np.int64)
    length, passages = 2 * RUN_TOKENS - 1, []
    for ids in held_out:
        firsts = np.linspace(0, len(ids) - length, min(PASSAGES, len(ids) // length), dtype=int)
        passages.append(ids[firsts[:, None] + np.arange(length)])
    runs = sliding_window_view(np.concatenate(passages), RUN_TOKENS, axis=1) @ weights
    is_copy = np.zeros(len(runs), bool)
    for block in train.blocks() if len(runs) else ():
        whole = block[: len(block) - len(block) % RUN_TOKENS].astype(np.int64).reshape(-1, RUN_TOKENS)
        is_copy |= np.isin(runs, whole @ weights).any(axis=1)
    parts = np.split(is_copy, np.cumsum([len(own) for own in passages])[:-1])
    return [(int(own.sum()), len(own)) for own in parts]
