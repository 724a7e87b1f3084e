"""What the readers of users' files share: their options, decoding, and the limit on memory."""

import bz2
import contextlib
import gzip
import io
import lzma
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from learnlab._system.memory import require_host_memory
from learnlab.errors import Refusal
from learnlab.settings import Auto, Component, Count, Positive

Separator = Literal["auto", "comma", "semicolon", "tab", "pipe", "space"]
Decimal = Literal["auto", "point", "comma"]
DateOrder = Literal["day_first", "month_first"]
Missing = Literal["refuse", "drop", "fill"]
Header = bool | Count | Auto
Names = tuple[str, ...] | str

MAX_GB = 16.0
COPIES = 4
LONGEST_LINE = 2**26
PARSING_COST = 12  # bytes of Python objects for each byte of a text file, roughly


def _open_zstd(path: Path, mode: str = "rb", **text: Any) -> Any:
    import pyarrow

    file = io.BufferedReader(pyarrow.input_stream(path, compression="zstd"))
    return io.TextIOWrapper(file, **text) if "t" in mode else file


OPENERS: dict[str, Any] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": _open_zstd,
    ".zstd": _open_zstd,
}
_WORKBOOK = (
    "A workbook must first be saved as text, and the name of a compressed file must end in "
    f"{', '.join(OPENERS)}."
)


class Reading(Component):
    """How to read one file. Each field but the last is a key of the datasets and of `predict`."""

    encoding: str = "utf-8"
    separator: Separator = "auto"
    quotes: bool | Auto = "auto"
    decimal: Decimal = "auto"
    date_order: DateOrder | None = None
    header: Header = "auto"
    skip_lines: tuple[Count, ...] = ()
    missing: Missing = "refuse"
    max_gb: Positive = MAX_GB
    role: Literal["train", "test", "predict", "results"] = "train"

    def key(self, name: str) -> str:
        """A field as the user must spell it for this file."""
        if self.role in ("predict", "results"):
            return name if self.role == "predict" else f"reading.{name}"
        return f"dataset.test_{name}" if (self.role, name) == ("test", "skip_lines") else f"dataset.{name}"

    def require_room(self, size: float, what: str, remedy: str = "") -> None:
        if size > self.max_gb * 1e9:
            raise Refusal(
                f"{what} would take {size / 1e9:,.3g} GB of memory, and the limit is {self.max_gb:g}. "
                f"Raise {self.key('max_gb')}{remedy and ', or '}{remedy}."
            )
        require_host_memory(size, f"{what} would take", f"Give less data{remedy and ', or '}{remedy}.")

    def require_room_for_arrays(self, size: float, what: str, remedy: str = "") -> None:
        """Training holds them as read, as split, at its own precision, and on the device."""
        if self.role != "predict":
            size, what = size * COPIES, f"{what}, with copies,"
        self.require_room(size, what, remedy)

    def lines(self, path: Path) -> Iterator[str]:
        """Those of `text`, for a file that may be too large to hold."""
        with self.refusing_damage(path), opened(path, "rt", encoding=self.encoding, errors="replace") as file:
            for number, line in enumerate(iter(lambda: file.readline(LONGEST_LINE), ""), 1):
                if len(line) == LONGEST_LINE:
                    raise Refusal(f"{path}, line {number}, is longer than {LONGEST_LINE:,} characters.")
                if "\ufffd" in line:
                    raise self.not_text(f"{path}, line {number},")
                yield line.removeprefix("\ufeff")

    def text(self, path: Path) -> str:
        """A file's text, with \\n for every line end and each accent joined to its letter."""
        with self.refusing_damage(path):
            try:
                text = io.TextIOWrapper(io.BytesIO(self._bytes(path)), self.encoding).read()
            except UnicodeDecodeError as error:
                line = error.object.count(b"\n", 0, error.start) + 1
                raise self.not_text(f"{path}, line {line},") from None
        return unicodedata.normalize("NFC", text.removeprefix("\ufeff"))

    @contextlib.contextmanager
    def refusing_damage(self, path: Path, hint: str = _WORKBOOK) -> Iterator[None]:
        """For code that decompresses and decodes a file. `hint` is that of `not_text`."""
        try:
            yield
        except LookupError:
            key = self.key("encoding")
            raise Refusal(f"{key}={self.encoding} is not an encoding. Try utf-8, cp1252 or utf-16.") from None
        except UnicodeError:
            raise self.not_text(str(path), hint) from None
        except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
            raise Refusal(f"{path} cannot be read or decompressed: {str(error).rstrip('.')}.") from error

    def not_text(self, what: str, hint: str = _WORKBOOK) -> Refusal:
        key = self.key("encoding")
        return Refusal(
            f"{what} is not {self.encoding} text. Give the file's encoding, such as {key}=cp1252 or "
            f"{key}=utf-16. {hint}"
        )

    def _bytes(self, path: Path) -> bytes:
        self.require_room(PARSING_COST * path.stat().st_size, f"Reading {path}")
        if path.suffix.lower() not in OPENERS:
            return path.read_bytes()
        content = bytearray()
        with opened(path) as file:
            while block := file.read(2**20):
                self.require_room(PARSING_COST * (len(content) + len(block)), f"The start of {path}")
                content += block
        return bytes(content)


def opened(path: Path, mode: str = "rb", **text: Any) -> Any:
    """Decompressed, if its name says so."""
    return OPENERS.get(path.suffix.lower(), open)(path, mode, **text)


def format_suffix(path: Path) -> str:
    """The ending that names a file's format, such as .csv for table.CSV.gz."""
    return (path.with_suffix("") if path.suffix.lower() in OPENERS else path).suffix.lower()


def folded(name: str) -> str:
    """A name without the differences of case, spacing and Unicode form that people do not mean."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def listed(items: Iterable[object], most: int = 8) -> str:
    """The first few items, short and printable, for a message."""
    names = [shown(str(item)) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def shown(cell: str) -> str:
    return repr(cell if len(cell) <= 40 else f"{cell[:40]}...")


def as_tuple(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else names
