"""Tokens as examples: windows of `context` tokens, each with the following token as its target everywhere.

Each token of a split but the first is a target once. With a `stride` below `context`, the training windows
overlap.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from learnlab._system.memory import require_host_memory
from learnlab.data.dataset import STATISTICS_EXAMPLES, Dataset, Split, Splits, Stored, StreamedSplits
from learnlab.data.normalization import Normalizer
from learnlab.data.tokens.views import TokenSplit
from learnlab.errors import Refusal
from learnlab.interfaces import Schema
from learnlab.settings import Count

MAX_WINDOWS = 2**31 - 1
MAX_RESIDENT_TOKENS = 2**31 - 2**20  # in a split: the device indexes them with int32
_STREAM = "Set train.stream=true to read them from the disk."


class Windows(Dataset):
    """A dataset for a language model. A subclass's `load` finds each split's ids, and passes them here."""

    # No keys of a text.
    task: ClassVar[Any] = "classification"  # type: ignore[misc]
    label_noise: ClassVar[float] = 0.0  # type: ignore[misc]
    split_seed: ClassVar[int] = 0  # type: ignore[misc]
    positive: ClassVar[None] = None  # type: ignore[misc]
    normalize: ClassVar[Any] = "none"  # type: ignore[misc]

    is_unbounded: ClassVar[bool] = False  # see Streamed

    context: Count
    stride: Count | None = None
    eval_windows: Count | None = None

    def read(self) -> Stored:
        """The training split's windows, as arrays."""
        data = self.load()
        x, y = map(np.asarray, data.splits.train)
        return Stored(Split(x, np.ma.masked_less(y, 0)), vocabulary=data.schema.vocabulary, next_token=True)

    @property
    def training_stride(self) -> int:
        if (self.stride or 0) > self.context:
            raise Refusal(
                f"dataset.stride={self.stride} would skip tokens. Keep it to dataset.context at most."
            )
        return self.stride or self.context

    def training_length(self, available: int, total: int) -> int:
        """How many of the `available` training tokens `limit` keeps. Refuses too few, and too many."""
        if available <= self.context:
            raise Refusal(
                f"The text has {total:,} tokens, of which {max(available, 0):,} are for training, and a "
                f"window needs {self.context + 1:,}. Lower dataset.context, or give more text."
            )
        if total // self.training_stride >= MAX_WINDOWS:
            raise Refusal(
                f"The text makes more than {MAX_WINDOWS:,} windows, the limit. Raise dataset.stride."
            )
        wanted = 1 + self.context + (self.limit - 1) * self.training_stride if self.limit else available
        return min(available, wanted)

    def windows(self, sequences: Sequence[Any], vocabulary: int, checksum: str, stream: bool) -> Splits:
        """Take the ids of the training, validation and test splits, none of which has been read yet."""
        if not stream:
            dtype = np.min_scalar_type(vocabulary - 1)
            if max(map(len, sequences)) > MAX_RESIDENT_TOKENS:
                raise Refusal(f"A device holds at most {MAX_RESIDENT_TOKENS:,} tokens of a split. {_STREAM}")
            needed = 2 * dtype.itemsize * sum(map(len, sequences))  # on the host, and on a CPU as the device
            require_host_memory(needed, "Holding these tokens needs", _STREAM)
            sequences = [np.array(ids, dtype) for ids in sequences]
        train: Any = TokenSplit.covering(sequences[0], self.context, self.training_stride)
        held_out: list[Any] = [
            TokenSplit.covering(ids, self.context, self.context).thinned(self.eval_windows)
            if len(ids) > 1
            else None
            for ids in sequences[1:]
        ]
        normalizer = Normalizer(kind="none", mean=np.zeros(self.context), scale=np.ones(self.context))
        if not stream:
            return Splits(train, *held_out, normalizer)  # type: ignore[call-arg]
        parts = [own and Split(*(view.records(checksum) for view in own)) for own in (train, *held_out)]
        sample = train.x[:STATISTICS_EXAMPLES]
        streamed: Any = StreamedSplits._make([*parts, normalizer, sample, self.is_unbounded])
        return streamed

    def schema(self, vocabulary: int) -> Schema:
        return Schema(
            task="multiclass",
            shape=(self.context,),
            classes=(),
            pixel_max=None,
            vocabulary=vocabulary,
            positions=self.context,
            next_token=True,
        )
