"""A text as examples: windows of `context` tokens, each with the following token as its target everywhere.

The splits follow each other: training, validation and test. Each token but the very first is a target once,
in its own split. A held-out split's first window begins with the token before it, as an input only.
With a `stride` below `context`, the training windows overlap.
"""

import hashlib
import itertools
import json
from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from learnlab.contracts.types import NO_CLASS
from learnlab.data.dataset import (
    STATISTICS_EXAMPLES,
    Data,
    Dataset,
    Split,
    Splits,
    Stored,
    StreamedSplits,
    TextSize,
)
from learnlab.data.normalization import Normalizer
from learnlab.data.reading import Rules
from learnlab.data.records import Records
from learnlab.data.tokens.reading import Text
from learnlab.data.tokens.store import SPLITS, Tokens, cut_points, tokenized
from learnlab.data.tokens.tokenizers import Tokenizer, require_little_lost, tokenizer_file
from learnlab.errors import Refusal
from learnlab.interfaces import Schema
from learnlab.memory import require_host_memory
from learnlab.settings import Count, construct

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
    rules: Rules = 2  # under 1, every file is plain text, and the splits are cut by tokens
    _pretrained: str | None = None  # model.pretrained
    _inherited: Tokenizer | None = None  # that of the run in train.init_from

    @abstractmethod
    def text(self) -> Text: ...

    def for_tokenizer(self, name: str | None) -> Self:
        return replace(self, _pretrained=name)

    def for_encoding(self, saved: dict[str, Any]) -> Self:
        if saved.get("kind") != Tokenizer.kind:
            return self
        keys = ("alphabet", "tokenizer", "end_of_document")
        return replace(self, _inherited=construct(Tokenizer, {k: saved.get(k) for k in keys}, "inputs.json"))

    def read(self) -> Stored:
        """The whole text's windows, in no splits."""
        tokens = self._tokens()
        x, y = (_read_all(part) for part in self._windows(tokens, 1, len(tokens.ids), self.context))
        return Stored(
            Split(x, np.ma.masked_equal(y, NO_CLASS)), vocabulary=tokens.tokenizer.size, next_token=True
        )

    def load(self, stream: bool = False) -> Data:
        tokens = self._tokens()
        if tokens.tokenizer.size < 2:
            raise Refusal("The text has one kind of token only.")
        spans = self._spans(tokens)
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
        return Data(splits, schema, checksum.hexdigest(), saved, None, {}, self._text_size(tokens))

    @property
    def _stride(self) -> int:
        if (self.stride or 0) > self.context:
            raise Refusal(
                f"dataset.stride={self.stride} would skip tokens. Keep it to dataset.context at most."
            )
        return self.stride or self.context

    @property
    def _shares(self) -> tuple[float, float]:
        return self.validation, 0.2 if self.test is None else self.test

    def _tokens(self) -> Tokens:
        is_fixed = bool(self._pretrained or self._inherited)
        if self.rules == 1:
            return tokenized(self.text(), self._tokenizer(), (0, 0), is_fixed)
        tokens = tokenized(self.text(), self._tokenizer(), self._shares, is_fixed)
        for split, extent in zip(("training", "validation", "test"), tokens.extents.values(), strict=True):
            require_little_lost(extent.lost / max(1, extent.characters), split)
        return tokens

    def _tokenizer(self) -> Tokenizer | None:
        """None for the text's own characters."""
        inherited = self._inherited
        if self.tokenizer == "auto":
            return inherited or (_from_file(self._pretrained) if self._pretrained else None)
        if self.tokenizer == "characters":
            chosen = inherited if inherited and inherited.alphabet else None
        else:
            chosen = Tokenizer() if self.tokenizer == "bytes" else _from_file(self.tokenizer)
            if inherited and replace(inherited, end_of_document=None) == chosen:
                return inherited
        if self.rules > 1 and self._pretrained and not _suits(chosen, self._pretrained):
            raise Refusal(
                f"dataset.tokenizer={self.tokenizer} numbers its tokens differently from "
                f"model.pretrained={self._pretrained}. The tokenizer must be the model's own, as with "
                "dataset.tokenizer=auto."
            )
        return chosen

    def _text_size(self, tokens: Tokens) -> TextSize | None:
        if self.rules == 1:
            return None
        extents = {split: extent for split, extent in tokens.extents.items() if extent.tokens}
        ratios = {split: own.bytes / own.tokens for split, own in extents.items()}
        return TextSize(tokens.text_checksum, ratios)

    def _spans(self, tokens: Tokens) -> list[tuple[int, int]]:
        """For training, validation and test: the place of the first target, and that after the last."""
        val, test, count = itertools.accumulate(tokens.extents[split].tokens for split in SPLITS)
        if self.rules == 1:
            val, test = cut_points(count, *self._shares)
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


def _from_file(source: str) -> Tokenizer:
    return Tokenizer(tokenizer=tokenizer_file(source))


def _suits(tokenizer: Tokenizer | None, pretrained: str) -> bool:
    """Whether it has the vocabulary of a pretrained model's own tokenizer, if that comes with one."""
    try:
        return _from_file(pretrained).vocabulary == (tokenizer.vocabulary if tokenizer else {})
    except Refusal:
        return True


def _read_all(records: Records) -> np.ndarray:
    blocks = np.array_split(np.arange(len(records)), 1 + len(records) * records.shape[1] // 2**22)
    return np.concatenate([records.read(rows) for rows in blocks])
