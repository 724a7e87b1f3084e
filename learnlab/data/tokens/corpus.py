"""`dataset=corpus`: a user's text file, or the files of a folder in the order of their names."""

import itertools
import re
from pathlib import Path

from learnlab._system.files import absolute
from learnlab.data.folders import user_files
from learnlab.data.reader import Names, format_suffix
from learnlab.data.tokens.documents import JSON_SUFFIXES, Text
from learnlab.data.tokens.split_files import Files, SplitFiles, for_training, named_splits, report_held_out
from learnlab.data.tokens.texts import TokenizedText
from learnlab.errors import Refusal
from learnlab.interfaces import Unused

_CONTAINERS = (".zip", ".tar", ".pdf", ".doc", ".docx", ".epub", ".npy", ".npz", ".arrow", ".xlsx")
_TABLES = (".csv", ".tsv")
# What comes with a published dataset, and is not part of it.
_PAPERWORK = re.compile(r"(readme|licen[cs]e|copying|citation|dataset_(infos?|dict))(\.\w+)?", re.IGNORECASE)


class Corpus(SplitFiles, TokenizedText):
    unused_settings = (
        Unused(("dataset.pattern",), "dataset.path is one file", lambda self, *_: not self.has_folder),
    )

    field: Names | None = "text"
    pattern: str = "*"
    encoding: str = "utf-8"

    @property
    def has_folder(self) -> bool:
        return any(absolute(path).is_dir() for path in (self.path, self.val_path, self.test_path) if path)

    def text(self) -> Text:
        files = self.files()
        for path in itertools.chain(*files.values()):
            self._require_text(path)
        report_held_out(files)
        return Text(files["train"], files["val"], files["test"], self.encoding, self.field, self.find_copies)

    def by_name(self, files: list[Path]) -> Files:
        if not (root := absolute(self.path)).is_dir():
            return for_training(files)
        data = [path for path in files if not _PAPERWORK.fullmatch(path.name)]
        splits = named_splits(root, data)
        has_documents = any(format_suffix(path) in (*JSON_SUFFIXES, ".parquet") for path in data)
        if not splits["train"] and not (splits["val"] and splits["test"]):  # the user chose that one split
            return for_training(data or files)
        return splits if splits["val"] or splits["test"] or has_documents else for_training(files)

    def matching(self, key: str, name: str) -> list[Path]:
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

    def _require_text(self, path: Path) -> None:
        choose = "In a folder, dataset.pattern chooses the files, as in 'dataset.pattern=\"*.txt\"'."
        if format_suffix(path) in _CONTAINERS:
            raise Refusal(f"{path} is not plain text. Unpack it, or save it as text. {choose}")
        if self.field and format_suffix(path) in _TABLES:
            raise Refusal(
                f"{path} is a table. Save its column of text as JSON Lines or Parquet, or set "
                f"dataset.field=null to learn the file as it is written. {choose}"
            )
