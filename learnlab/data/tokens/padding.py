"""Tells a shard's data from the padding in its rows, and from filler at its end."""

import itertools
from pathlib import Path

import numpy as np

from learnlab.data.tokens.shards import BLOCK_TOKENS, SHORTEST_ROW, Shard
from learnlab.errors import Refusal

LEAST_FILLER = 8  # tokens. Fewer might repeat by chance.


def mask_of(path: Path) -> Path | None:
    """The attention mask beside a file of `input_ids`."""
    mask = path.with_name(path.name.replace("input_ids", "attention_mask"))
    return mask if mask != path and mask.is_file() else None


def data_spans(shard: Shard) -> np.ndarray:
    """The start and the end of the data in each row, or in the whole shard, in an array of shape (n, 2)."""
    mask = mask_of(shard.path)
    if not (width := shard.width or (shard.length if mask else _flattened_width(shard))):
        return np.array([[0, _end_of_data(shard)]])
    spans, blocks = [], -(-shard.length // BLOCK_TOKENS)
    for first, end in itertools.pairwise(
        np.unique(np.linspace(0, shard.length // width, blocks + 1, dtype=int))
    ):
        places = slice(first * width, end * width)
        rows = (_mask(mask, shard) if mask else shard.mapped())[places].reshape(-1, width)
        is_data = rows != 0 if mask else _without_padding(rows)
        row, column = np.nonzero(np.diff(is_data, prepend=False, append=False))
        spans.append(((first + row) * width + column).reshape(-1, 2))
    return np.concatenate(spans)


def _mask(path: Path, shard: Shard) -> np.ndarray:
    try:
        mask = np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        raise Refusal(f"{path} cannot be read as an .npy file: {error}.") from error
    if mask.size != shard.length:
        raise Refusal(f"{path} has {mask.size:,} values, and {shard.path.name} has {shard.length:,}.")
    return mask.reshape(-1)


def _without_padding(rows: np.ndarray) -> np.ndarray:
    """Which tokens are data. The padding is an id that repeats at one end of the rows, and seldom within."""
    for step in (-1, 1):
        view = rows[:, ::step]
        if len(ids := view[view[:, 0] == view[:, 1], 0]):
            is_pad = view == _commonest(ids)
            padding = np.logical_and.accumulate(is_pad, axis=1)
            if LEAST_FILLER <= padding[:, 1:].sum() > 0.8 * (is_pad[:, 1:] & is_pad[:, :-1]).sum():
                return ~padding[:, ::step]
    return np.ones(rows.shape, bool)


def _flattened_width(shard: Shard) -> int:
    """That of padded rows in a file without a shape, whose runs of one id end or start in step. Else 0."""
    ids = shard.mapped()[:BLOCK_TOKENS]
    changes = np.flatnonzero(ids[1:] != ids[:-1]) + 1
    runs = np.column_stack([changes[:-1], changes[1:]])[np.diff(changes) >= 4]
    runs = runs[ids[runs[:, 0]] == _commonest(ids[runs[:, 0]])] if len(runs) else runs
    width = int(np.gcd.reduce(np.diff(runs, axis=0)).max()) if len(runs) >= LEAST_FILLER else 0
    return width if width >= SHORTEST_ROW and shard.length % width == 0 else 0


def _end_of_data(shard: Shard) -> int:
    """Where the id that fills the rest of a shard begins."""
    filler, end = shard.mapped()[-1], shard.length
    while end:
        first = max(0, end - BLOCK_TOKENS)
        if (is_data := shard.mapped()[first:end] != filler).any():
            end -= int(is_data[::-1].argmax())
            break
        end = first
    return end if shard.length - end >= LEAST_FILLER else shard.length


def _commonest(ids: np.ndarray) -> int:
    values, counts = np.unique(ids, return_counts=True)
    return values[counts.argmax()]
