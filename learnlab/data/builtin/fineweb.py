"""FineWeb's sample of 10 billion tokens (Penedo et al.), in the GPT-2 shards that modded-nanogpt trains on.

The validation split is the benchmark's: the first 10,485,760 targets of the validation shard. The test split
is as many again, from the rest of that shard.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
import pydantic

from learnlab._system.files import data_folder
from learnlab.data.builtin.download import download, refusing_failure
from learnlab.data.tokens.pretokenized import Pretokenized
from learnlab.data.tokens.shards import LLMC_HEADER_BYTES, Shard, TokenFiles, open_shard
from learnlab.errors import Refusal

NAME = "fineweb"
SHARD_TOKENS = 10**8  # in each but the last
HELD_OUT_TOKENS = 10_485_760


class Fineweb(Pretokenized):
    # No keys: the splits are fixed.
    validation: ClassVar[Any] = 0.0  # type: ignore[misc]
    test: ClassVar[Any] = 0.0  # type: ignore[misc]

    shards: Annotated[int, pydantic.Field(ge=1, le=103)]
    source: str
    _is_stand_in: bool = False

    def for_compiling(self) -> Self:
        return replace(self, _is_stand_in=True)

    def sequences(self) -> Sequence[Any]:
        train: Any
        held_out: Any
        if self._is_stand_in:
            train, held_out = (np.broadcast_to(np.uint16(0), n * SHARD_TOKENS) for n in (self.shards, 1))
        else:
            held_out = TokenFiles([self._shard("fineweb_val_000000.bin")], self.vocabulary)
            names = (f"fineweb_train_{number:06d}.bin" for number in range(1, self.shards + 1))
            train = TokenFiles(list(map(self._shard, names)), self.vocabulary)
        return train, held_out[: HELD_OUT_TOKENS + 1], held_out[HELD_OUT_TOKENS : 2 * HELD_OUT_TOKENS + 1]

    def _shard(self, name: str) -> Shard:
        """Downloads go outside the cache's limit, since a run reads them for as long as it lasts."""
        root, opened = data_folder(), functools.partial(_llmc_shard, self.vocabulary)
        if root and (path := root / NAME / name).is_file():
            return opened(path)
        url = f"{self.source.rstrip('/')}/{name}"
        with refusing_failure(NAME, f"{url}, and the other shards"):
            return opened(download(url, f"{NAME}/{name}", opened))


def _llmc_shard(vocabulary: int, path: Path) -> Shard:
    shard = open_shard(path, vocabulary, "uint8")  # any file has a whole number of bytes
    if shard.offset != LLMC_HEADER_BYTES:
        raise Refusal(f"{path} is not a shard in llm.c's format.")
    return shard
