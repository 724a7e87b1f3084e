"""`dataset=tokens`: token ids that are on the disk already."""

import glob
import hashlib
import json
import logging
import os
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic

from learnlab.data.dataset import Data
from learnlab.data.folders import user_files
from learnlab.data.reader import listed
from learnlab.data.tokens.shards import TokenFiles, open_shard
from learnlab.data.tokens.split_names import named_splits
from learnlab.data.tokens.store import cut_points
from learnlab.data.tokens.windows import Windows
from learnlab.errors import Refusal
from learnlab.files import absolute
from learnlab.interfaces import Unused
from learnlab.settings import Auto

log = logging.getLogger(__name__)

SUFFIXES = (".bin", ".npy", ".ds")  # of the files that are read from a folder
_INDEXES = (".idx", ".index", ".metadata", ".json", ".pkl")  # what a pattern may match beside the shards


class Pretokenized(Windows):
    is_unbounded = True

    vocabulary: Annotated[int, pydantic.Field(ge=2, le=2**24)]

    @abstractmethod
    def sequences(self) -> Sequence[Any]:
        """The ids of the training, validation and test splits, as `TokenFiles`. The last two may be empty."""

    def load(self, stream: bool = False) -> Data:
        train, *held_out = self.sequences()
        total = len(train) + sum(map(len, held_out))
        sequences = [train[: self.training_length(len(train), total)], *held_out]
        content = [ids.checksum() for ids in sequences if not isinstance(ids, np.ndarray)]
        shape = [self.vocabulary, self.context, self.training_stride, self.eval_windows]
        checksum = hashlib.sha256(json.dumps([content, shape]).encode()).hexdigest()
        splits = self.windows(sequences, self.vocabulary, checksum, stream)
        return Data(splits, self.schema(self.vocabulary), checksum, memory={})


class Tokens(Pretokenized):
    unused_settings = (
        Unused(("dataset.validation",), "that split has its own files", lambda self, *_: self.files()["val"]),
        Unused(("dataset.test",), "that split has its own files", lambda self, *_: self.files()["test"]),
    )

    path: str
    val_path: str | None = None
    test_path: str | None = None
    dtype: Literal["uint8", "uint16", "uint32", "int64"] | Auto = "auto"

    def sequences(self) -> list[TokenFiles]:
        """A held-out split without files is cut from the end of the training tokens."""
        files = self.files()
        held_out = {"validation": files["val"], "test": files["test"]}
        if found := [f"{name} from {listed(p.name for p in own)}" for name, own in held_out.items() if own]:
            log.warning("Taking %s.", ", and ".join(found))
        train, val, test = (
            TokenFiles([open_shard(path, self.vocabulary, self.dtype) for path in own], self.vocabulary)
            for own in files.values()
        )
        shares = 0 if len(val) else self.validation, 0 if len(test) else self.test or 0
        first, second = cut_points(len(train), *shares)
        return [train[:first], val or train[first - 1 : second], test or train[second - 1 :]]

    def files(self) -> dict[str, list[Path]]:
        """Those of `train`, `val` and `test`. Among several, a name such as val.bin marks a split."""
        given = {split: self._matching(f"{split}_path") for split in ("val", "test")}
        held_out = [path.resolve() for own in given.values() for path in own]
        if len(taken := set(held_out)) < len(held_out):
            raise Refusal("dataset.val_path and dataset.test_path share a file. Give each split its own.")
        if not (rest := [path for path in self._matching("path") if path.resolve() not in taken]):
            raise Refusal(f"Every file of dataset.path={self.path} is held out, so none is left to train on.")
        splits = named_splits(Path(os.path.commonpath([path.parent for path in rest])), rest)
        if not splits["train"]:  # the user chose those files
            splits = {"train": rest, "val": [], "test": []}
        return splits | {split: own for split, own in given.items() if own}

    def _matching(self, key: str) -> list[Path]:
        """The shards that a file, a folder, a pattern or Megatron's prefix names."""
        if (name := getattr(self, key)) is None:
            return []
        root = absolute(name)
        if root.is_dir():
            found = [path for path in user_files(root) if path.suffix in SUFFIXES]
        else:
            candidates = [root.with_suffix(".bin") if root.suffix == ".idx" else root, Path(f"{root}.bin")]
            matches = map(Path, glob.iglob(str(root), recursive=True))  # noqa: PTH207
            found = [path for path in candidates if path.is_file()][:1] or [
                path for path in matches if path.is_file() and path.suffix not in _INDEXES
            ]
        if not found:
            raise Refusal(
                f"dataset.{key}={name} names no token file. Give a file, a pattern, or a folder with files "
                f"that end in {', '.join(SUFFIXES)}."
            )
        return sorted(found)
