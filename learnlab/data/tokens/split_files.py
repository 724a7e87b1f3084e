"""Which of a user's files are the training, validation and test splits: as given, or by their names."""

import logging
import re
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from learnlab.data.reader import OPENERS, listed
from learnlab.data.tokens.windows import Windows
from learnlab.errors import Refusal
from learnlab.interfaces import Unused

log = logging.getLogger(__name__)

Files = dict[str, list[Path]]  # of `train`, `val` and `test`

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_FILLERS = {"of", "part", "shard", "set", "split", "data", "txt", "json", "jsonl", "parquet", "raw", "tokens"}


class SplitFiles(Windows):
    unused_settings: ClassVar[tuple[Unused, ...]] = (
        Unused(("dataset.validation",), "that split has its own files", lambda self, *_: self.files()["val"]),
        Unused(("dataset.test",), "that split has its own files", lambda self, *_: self.files()["test"]),
    )

    path: str
    val_path: str | None = None
    test_path: str | None = None
    find_copies: bool = True

    @abstractmethod
    def matching(self, key: str, name: str) -> list[Path]:
        """The files that `name`, the value of a key, stands for."""

    @abstractmethod
    def by_name(self, files: list[Path]) -> Files:
        """Divide those of `path` that no other key holds out."""

    def files(self) -> Files:
        files, keys = self.matching("path", self.path), {"val": self.val_path, "test": self.test_path}
        given = {split: self.matching(f"{split}_path", name) for split, name in keys.items() if name}
        held_out = [path.resolve() for own in given.values() for path in own]
        if len(taken := set(held_out)) < len(held_out):
            raise Refusal("dataset.val_path and dataset.test_path share a file. Give each split its own.")
        rest = [path for path in files if path.resolve() not in taken]
        if not rest or not (splits := self.by_name(rest))["train"]:
            raise Refusal(f"Every file of dataset.path={self.path} is held out, so none is left to train on.")
        return splits | given


def report_held_out(files: Files) -> None:
    held_out = {"validation": files["val"], "test": files["test"]}
    if found := [f"{split} from {listed(p.name for p in own)}" for split, own in held_out.items() if own]:
        log.warning("Taking %s.", ", and ".join(found))


def for_training(files: list[Path]) -> Files:
    return {"train": files, "val": [], "test": []}


def named_splits(root: Path, files: Sequence[Path]) -> Files:
    """All are for training, unless some name says otherwise.

    A word such as "test" marks a split if it is all that a name says (test.txt, test/0.txt), if another file
    has the same name without it (wiki.test.txt beside wiki.train.txt), or if every file has such a word. So
    the_acid_test.txt among other novels is a novel.
    """
    names = {path: _parsed(path.relative_to(root)) for path in files}
    subjects = {subject for split, subject in names.values() if split in (None, "train")} | {()}
    are_all_named = all(split for split, _ in names.values())
    splits = for_training([])
    for path, (split, subject) in names.items():
        splits[split if split and (are_all_named or subject in subjects) else "train"].append(path)
    named = [path for path in splits["train"] if names[path][0] == "train"]
    others = [path.relative_to(root) for path in splits["train"] if names[path][0] != "train"]
    if named and others and (splits["val"] or splits["test"]):
        raise Refusal(
            f"{root} has files named for splits, and others that may hold any of them: {listed(others)}. "
            "Choose the files with dataset.pattern, or give dataset.path, dataset.val_path and "
            "dataset.test_path."
        )
    return splits


def _parsed(name: Path) -> tuple[str | None, tuple[str, ...]]:
    """The split that a relative path mentions, if any, and its other words."""
    for folder in name.parts[:-1]:
        if folder.lower() in _SPLIT_WORDS:
            return _SPLIT_WORDS[folder.lower()], ()
    name = name.with_suffix("") if name.suffix.lower() in OPENERS else name
    name = name if name.suffix[1:].lower() in _SPLIT_WORDS else name.with_suffix("")  # as in corpus.test
    words = re.findall(r"[^\W\d_]+", name.name.lower())
    split = next((_SPLIT_WORDS[word] for word in reversed(words) if word in _SPLIT_WORDS), None)
    return split, tuple(word for word in words if word not in _SPLIT_WORDS and word not in _FILLERS)
