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

from learnlab._system.files import absolute
from learnlab.data.cache import scanned
from learnlab.data.copies import report_left_out, report_overlap
from learnlab.data.dataset import Data
from learnlab.data.folders import user_files
from learnlab.data.reader import listed
from learnlab.data.tokens.padding import data_spans, mask_of
from learnlab.data.tokens.repeats import RUN_TOKENS, copied_passages, documents, without_copies
from learnlab.data.tokens.shards import Shard, TokenFiles, open_shard, scan_of
from learnlab.data.tokens.split_files import Files, SplitFiles, for_training, named_splits, report_held_out
from learnlab.data.tokens.store import cut_points
from learnlab.data.tokens.windows import Windows
from learnlab.errors import Refusal
from learnlab.interfaces import Unused
from learnlab.settings import Auto

log = logging.getLogger(__name__)

SUFFIXES = (".bin", ".npy", ".ds")  # of the files that are read from a folder
_INDEXES = (".idx", ".index", ".metadata", ".json", ".pkl")  # what a pattern may match beside the shards
# The share of a held-out split's passages that may repeat naturally. In bytes of Python code, 19% did.
MOST_COPIED, MOST_COPIED_BYTES = 0.1, 0.3


class Pretokenized(Windows):
    is_unbounded = True

    vocabulary: Annotated[int, pydantic.Field(ge=2, le=2**24)]
    hash_content: bool = True  # whether a large split is identified by all its ids, or by samples

    @abstractmethod
    def sequences(self) -> Sequence[Any]:
        """The ids of the training, validation and test splits, as `TokenFiles`. The last two may be empty."""

    def load(self, stream: bool = False) -> Data:
        train, *held_out = self.sequences()
        total = len(train) + sum(map(len, held_out))
        sequences = [train[: self.training_length(len(train), total)], *held_out]
        content = [ids.checksum(self.hash_content) for ids in sequences if not isinstance(ids, np.ndarray)]
        shape = [self.vocabulary, self.context, self.training_stride, self.eval_windows]
        checksum = hashlib.sha256(json.dumps([content, shape]).encode()).hexdigest()
        splits = self.windows(sequences, self.vocabulary, checksum, stream)
        return Data(splits, self.schema(self.vocabulary), checksum, memory={})


class Tokens(SplitFiles, Pretokenized):
    unused_settings = (
        Unused(
            ("dataset.end_of_document",), "dataset.find_copies is off", lambda self, *_: not self.find_copies
        ),
    )

    dtype: Literal["uint8", "uint16", "uint32", "int64"] | Auto = "auto"
    skip_padding: bool = True
    end_of_document: Annotated[int, pydantic.Field(ge=0)] | None = None

    def sequences(self) -> list[TokenFiles]:
        """A held-out split without files is cut from the end of the training tokens."""
        files = self.files()
        report_held_out(files)
        shares = 0 if files["val"] else self.validation, 0 if files["test"] else self.test or 0
        train, has_documents = self._tokens(files["train"], drops_copies=self.find_copies and any(shares))
        val, test = (self._tokens(files[split], drops_copies=False)[0] for split in ("val", "test"))
        first, second = cut_points(len(train), *shares)
        parts = [train[:first], val or train[first - 1 : second], test or train[second - 1 :]]
        if self.find_copies:
            self._check_overlap(parts, shares, has_documents)
        return parts

    def _tokens(self, paths: list[Path], drops_copies: bool) -> tuple[TokenFiles, bool]:
        """The data in some files, and whether its documents' ends are known."""
        shards = [open_shard(path, self.vocabulary, self.dtype) for path in paths]
        if not shards or not (self.skip_padding or drops_copies):
            return TokenFiles(shards, self.vocabulary), False
        masks = list(filter(None, map(mask_of, paths))) if self.skip_padding else []
        indexes = [shard.megatron_index for shard in shards if shard.megatron_index]
        question = shards, self.skip_padding, drops_copies, self.end_of_document
        found = scanned([*paths, *masks, *indexes], question, lambda: self._kept(shards, drops_copies))
        padding, copies, has_documents = found[:3].tolist()
        if padding:
            names = listed(path.name for path in masks or paths)
            where = f"as {names} says" if masks else f"in {names}"
            log.warning(
                "Leaving out %s tokens of padding or filler, %s (dataset.skip_padding).",
                f"{padding:,}",
                where,
            )
        report_left_out(copies)
        if not len(kept := found[3:].reshape(-1, 2)):
            raise Refusal(f"There is nothing but padding or filler in {listed(p.name for p in paths)}.")
        return TokenFiles(shards, self.vocabulary, kept), bool(has_documents)

    def _kept(self, shards: list[Shard], drops_copies: bool) -> np.ndarray:
        """The counts of padding and of copies, whether documents are known, and the kept spans' bounds."""
        spans = [data_spans(own) if self.skip_padding else np.array([[0, own.length]]) for own in shards]
        starts = np.cumsum([0, *(shard.length for shard in shards)])
        padding = starts[-1] - np.diff(np.concatenate(spans)).sum()
        spans = [documents(*own, self.end_of_document) for own in zip(shards, spans, strict=True)]
        kept = without_copies(shards, spans) if drops_copies else spans
        has_documents = any(len(np.unique(np.diff(own))) > 1 for own in spans)  # packed rows are all alike
        bounds, counts = np.unique(np.concatenate(list(map(np.add, kept, starts))), return_counts=True)
        copies = sum(map(len, spans)) - sum(map(len, kept))
        return np.append([padding, copies, has_documents], bounds[counts == 1])  # spans that touch are joined

    def _check_overlap(self, parts: list[TokenFiles], shares: Sequence[float], has_documents: bool) -> None:
        found = scan_of(parts, "passages", lambda: copied_passages(parts[0], parts[1:])).tolist()
        most = MOST_COPIED if self.vocabulary > 1024 else MOST_COPIED_BYTES
        for split, is_drawn, (copied, sampled) in zip(("validation", "test"), shares, found, strict=True):
            if is_drawn and copied > most * sampled and not has_documents:
                raise Refusal(
                    f"{copied / sampled:.0%} of the {split} split's passages are copies: {RUN_TOKENS} "
                    "tokens in a row are in the training split too. Give the id that ends a document as "
                    "dataset.end_of_document, so that copied documents are left out. To train on the "
                    "tokens as they are, set dataset.find_copies=false."
                )
            if not is_drawn or copied > MOST_COPIED * sampled:
                report_overlap(split, copied, sampled, "sampled passages")

    def by_name(self, files: list[Path]) -> Files:
        """Among several, a name such as val.bin marks a split. With none for training, all are."""
        splits = named_splits(Path(os.path.commonpath([path.parent for path in files])), files)
        return splits if splits["train"] else for_training(files)

    def matching(self, key: str, name: str) -> list[Path]:
        """The shards that a file, a folder, a pattern or Megatron's prefix names."""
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
        if self.skip_padding:  # beside a tokenizer's `input_ids`, the other files are its other outputs
            found = [path for path in found if "input_ids" in path.name] or found
        return sorted(found)
