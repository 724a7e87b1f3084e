"""`dataset=corpus`: a user's text file, or the files of a folder in the order of their names."""

import logging
import re
from pathlib import Path

from learnlab._system.files import absolute
from learnlab.data.folders import user_files
from learnlab.data.reader import Names, format_suffix, listed
from learnlab.data.tokens.documents import JSON_SUFFIXES, Text
from learnlab.data.tokens.split_names import named_splits
from learnlab.data.tokens.texts import TokenizedText
from learnlab.errors import Refusal
from learnlab.interfaces import Unused

log = logging.getLogger(__name__)

_CONTAINERS = (".zip", ".tar", ".pdf", ".doc", ".docx", ".epub", ".npy", ".npz", ".arrow", ".xlsx")
_TABLES = (".csv", ".tsv")
# What comes with a published dataset, and is not part of it.
_PAPERWORK = re.compile(r"(readme|licen[cs]e|copying|citation|dataset_(infos?|dict))(\.\w+)?", re.IGNORECASE)


class Corpus(TokenizedText):
    unused_settings = (
        Unused(
            ("dataset.pattern",),
            "dataset.path is one file",
            lambda self, *_: all(absolute(path).is_file() for path in self.paths),
        ),
        Unused(("dataset.validation",), "that split has its own files", lambda self, *_: self.has("val")),
        Unused(("dataset.test",), "that split has its own files", lambda self, *_: self.has("test")),
    )

    path: str
    val_path: str | None = None
    test_path: str | None = None
    field: Names | None = "text"
    pattern: str = "*"
    encoding: str = "utf-8"
    find_copies: bool = True

    @property
    def paths(self) -> list[str]:
        return [path for path in (self.path, self.val_path, self.test_path) if path]

    def has(self, split: str) -> bool:
        """Whether a held-out split has files of its own."""
        return bool(getattr(self._splits(), split))

    def text(self) -> Text:
        text = self._splits()
        for path in (*text.train, *text.val, *text.test):
            self._require_text(path, text.field)
        if text.val or text.test:
            held_out = {"validation": text.val, "test": text.test}
            found = (f"{split} from {listed(p.name for p in own)}" for split, own in held_out.items() if own)
            log.warning("Taking %s.", ", and ".join(found))
        return text

    def _splits(self) -> Text:
        files = self._files("path")
        given = {split: self._files(f"{split}_path") for split in ("val", "test")}
        held_out = [path.resolve() for own in given.values() for path in own]
        if len(taken := set(held_out)) < len(held_out):
            raise Refusal("dataset.val_path and dataset.test_path share a file. Give each split its own.")
        splits = {"train": [path for path in files if path.resolve() not in taken], "val": [], "test": []}
        if (root := absolute(self.path)).is_dir():
            splits = self._by_name(root, splits["train"])
        if not splits["train"]:
            raise Refusal(f"Every file of dataset.path={self.path} is held out, so none is left to train on.")
        val, test = (given[split] or splits[split] for split in ("val", "test"))
        return Text(splits["train"], val, test, self.encoding, self.field, self.find_copies)

    def _by_name(self, root: Path, files: list[Path]) -> dict[str, list[Path]]:
        data = [path for path in files if not _PAPERWORK.fullmatch(path.name)]
        splits = named_splits(root, data)
        has_documents = any(format_suffix(path) in (*JSON_SUFFIXES, ".parquet") for path in data)
        if not splits["train"] and not (splits["val"] and splits["test"]):  # the user chose that one split
            return {"train": data or files, "val": [], "test": []}
        return splits if splits["val"] or splits["test"] or has_documents else splits | {"train": files}

    def _files(self, key: str) -> list[Path]:
        if (name := getattr(self, key)) is None:
            return []
        if (root := absolute(name)).is_file():
            return [root]
        if not root.is_dir():
            raise Refusal(f"dataset.{key}={name} is not a file or a folder.")
        if not self.pattern.strip("./"):
            raise Refusal("dataset.pattern must match the names of files, as *.txt does.")
        names = (path.relative_to(root) for path in user_files(root) if str(path) != self.tokenizer)
        if not (matching := sorted(name.as_posix() for name in names if name.match(self.pattern))):
            raise Refusal(f"{root} holds no file whose name matches dataset.pattern={self.pattern}.")
        return [root / name for name in matching]

    def _require_text(self, path: Path, field: Names | None) -> None:
        choose = "In a folder, dataset.pattern chooses the files, as in 'dataset.pattern=\"*.txt\"'."
        if format_suffix(path) in _CONTAINERS:
            raise Refusal(f"{path} is not plain text. Unpack it, or save it as text. {choose}")
        if field and format_suffix(path) in _TABLES:
            raise Refusal(
                f"{path} is a table. Save its column of text as JSON Lines or Parquet, or set "
                f"dataset.field=null to learn the file as it is written. {choose}"
            )
