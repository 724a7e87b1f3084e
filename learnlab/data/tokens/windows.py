"""A text as examples: windows of `context` tokens, each with the following token as its target everywhere.

The text is cut in order into training, validation and test. Each token but the very first is a target once,
in its own split. A held-out split's first window begins with the token before it, as an input only.
With a `stride` below `context`, the training windows overlap.
"""

import hashlib
import json
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from learnlab.contracts.examples import NO_CLASS
from learnlab.data.dataset import STATISTICS_EXAMPLES, Data, Dataset, Split, Splits, Stored, StreamedSplits
from learnlab.data.normalization import Normalizer
from learnlab.data.records import Records
from learnlab.data.tokens.store import Tokens, tokenized
from learnlab.errors import Refusal
from learnlab.interfaces import Schema
from learnlab.memory import require_host_memory
from learnlab.settings import Count

RESIDENT_BYTES = 20  # for each token that is not streamed: an input and a target, on the host and the device
MAX_WINDOWS = 2**31 - 1


class Windows(Dataset):
    # No keys of a text.
    task: ClassVar[Any] = "classification"  # type: ignore[misc]
    split_seed: ClassVar[int] = 0  # type: ignore[misc]
    positive: ClassVar[None] = None  # type: ignore[misc]
    normalize: ClassVar[Any] = "none"  # type: ignore[misc]

    context: Count
    tokenizer: str
    stride: Count | None = None

    @abstractmethod
    def sources(self) -> tuple[Sequence[Path], str]:
        """The files in their order, and their encoding."""

    def for_tokenizer(self, name: str | None) -> Self:
        return replace(self, tokenizer=name) if name and self.tokenizer == "auto" else self

    def read(self) -> Stored:
        """The whole text's windows, in no splits."""
        tokens = self._tokens()
        x, y = (_read_all(part) for part in self._windows(tokens, 1, len(tokens.ids), self.context))
        return Stored(Split(x, np.ma.masked_equal(y, NO_CLASS)), vocabulary=tokens.tokenizer.size)

    def load(self, stream: bool = False) -> Data:
        tokens = self._tokens()
        if tokens.tokenizer.size < 2:
            raise Refusal("The text has one kind of token only.")
        spans = self._spans(len(tokens.ids))
        strides = self._stride, self.context, self.context
        parts = [
            self._windows(tokens, first, end, stride) if end > first else None
            for (first, end), stride in zip(spans, strides, strict=True)
        ]
        if not stream:
            needed = RESIDENT_BYTES * self.context * sum(len(part.x) for part in parts if part)
            require_host_memory(
                needed, "Holding this text needs", "Set train.stream=true to read it from the disk."
            )
            parts = [part and Split(*map(_read_all, part)) for part in parts]
        train, val, test = parts
        assert train
        splits: Any = Splits(
            train,
            val,
            test,
            Normalizer(kind="none", mean=np.zeros(self.context), scale=np.ones(self.context)),
        )
        if stream:
            splits = StreamedSplits._make([*splits, _read_all(train.x[:STATISTICS_EXAMPLES])])
        schema = Schema(
            task="multiclass",
            shape=(self.context,),
            classes=(),
            pixel_max=None,
            vocabulary=tokens.tokenizer.size,
            positions=self.context,
            next_token=True,
        )
        saved = tokens.tokenizer.saved()
        checksum = hashlib.sha256(json.dumps([tokens.checksum, saved, spans, strides]).encode())
        return Data(splits, schema, checksum.hexdigest(), saved, None, {})

    @property
    def _stride(self) -> int:
        if (self.stride or 0) > self.context:
            raise Refusal(
                f"dataset.stride={self.stride} would skip tokens. Keep it to dataset.context at most."
            )
        return self.stride or self.context

    def _tokens(self) -> Tokens:
        return tokenized(*self.sources(), "characters" if self.tokenizer == "auto" else self.tokenizer)

    def _spans(self, count: int) -> list[tuple[int, int]]:
        """For training, validation and test: the place of the first target, and that after the last."""
        share = 0.2 if self.test is None else self.test
        test = count - (max(1, round(share * count)) if share else 0)
        val = test - (max(1, round(self.validation * test)) if self.validation else 0)
        if val <= self.context:
            raise Refusal(
                f"The text has {count:,} tokens, of which {max(val, 0):,} are for training, and a window "
                f"needs {self.context + 1:,}. Lower dataset.context, or give more text."
            )
        if count // self._stride >= MAX_WINDOWS:
            raise Refusal(
                f"The text makes more than {MAX_WINDOWS:,} windows, the limit. Raise dataset.stride."
            )
        end = min(val, 1 + self.context + (self.limit - 1) * self._stride) if self.limit else val
        return [(1, end), (val, test), (test, count)]

    def _windows(self, tokens: Tokens, first: int, end: int, stride: int) -> Split:
        """The last one is padded, with masked targets."""

        def records(back: int, padding: int) -> Records:
            def read(rows: np.ndarray) -> np.ndarray:
                places = first + rows.astype(np.int64)[:, None] * stride + np.arange(self.context)
                ids = np.asarray(tokens.ids[np.minimum(places, end - 1) - back], np.int32)
                return np.where(places < end, ids, np.int32(padding))

            shape = 1 + max(0, -(-(end - first - self.context) // stride)), self.context
            return Records(shape, np.dtype(np.int32), tokens.checksum, read)

        return Split(records(back=1, padding=0), records(back=0, padding=NO_CLASS))


def _read_all(records: Records) -> np.ndarray:
    blocks = np.array_split(np.arange(len(records)), 1 + len(records) * records.shape[1] // 2**22)
    return np.concatenate([records.read(rows) for rows in blocks])
