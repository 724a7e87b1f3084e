"""Which files of a folder are its training, validation and test splits, by their names."""

import re
from collections.abc import Sequence
from pathlib import Path

from learnlab.data.reader import OPENERS, listed
from learnlab.errors import Refusal

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev", "eval"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_FILLERS = {"of", "part", "shard", "set", "split", "data", "txt", "json", "jsonl", "parquet", "raw", "tokens"}


def named_splits(root: Path, files: Sequence[Path]) -> dict[str, list[Path]]:
    """The files of `train`, `val` and `test`. All are for training, unless some name says otherwise.

    A word such as "test" marks a split if it is all that a name says (test.txt, test/0.txt), if another file
    has the same name without it (wiki.test.txt beside wiki.train.txt), or if every file has such a word. So
    the_acid_test.txt among other novels is a novel.
    """
    names = {path: _parsed(path.relative_to(root)) for path in files}
    subjects = {subject for split, subject in names.values() if split in (None, "train")} | {()}
    are_all_named = all(split for split, _ in names.values())
    splits: dict[str, list[Path]] = {"train": [], "val": [], "test": []}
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
