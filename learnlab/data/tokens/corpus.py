"""`dataset=corpus`: a user's text file, or the files of a folder in the order of their names."""

from collections.abc import Sequence
from pathlib import Path

from learnlab.data.reading import format_suffix
from learnlab.data.tokens.windows import Windows
from learnlab.errors import Refusal
from learnlab.files import absolute
from learnlab.interfaces import Unused

_CONTAINERS = (".zip", ".tar", ".parquet", ".pdf", ".doc", ".docx", ".epub", ".npy", ".npz")


class Corpus(Windows):
    unused_settings = (
        Unused(
            ("dataset.pattern",), "dataset.path is one file", lambda self, *_: absolute(self.path).is_file()
        ),
    )

    path: str
    pattern: str = "*"
    encoding: str = "utf-8"

    def sources(self) -> tuple[Sequence[Path], str]:
        root = absolute(self.path)
        if not root.is_file() and not root.is_dir():
            raise Refusal(f"dataset.path={self.path} is not a file or a folder.")
        files = [root] if root.is_file() else self._listed(root)
        for path in files:
            if format_suffix(path) in _CONTAINERS:
                raise Refusal(
                    f"{path} is not plain text. Unpack it, or save it as text. In a folder, dataset.pattern "
                    "chooses the files, as in 'dataset.pattern=\"*.txt\"'."
                )
        return files, self.encoding

    def _listed(self, root: Path) -> list[Path]:
        if not self.pattern.strip("./"):
            raise Refusal("dataset.pattern must match the names of files, as *.txt does.")
        names = (path.relative_to(root) for path in root.rglob("*") if path.is_file())
        visible = [
            name for name in names if not any(part.startswith((".", "__MACOSX")) for part in name.parts)
        ]
        if not (matching := sorted(name.as_posix() for name in visible if name.match(self.pattern))):
            raise Refusal(f"{root} holds no file whose name matches dataset.pattern={self.pattern}.")
        return [root / name for name in matching]
