"""The text of some files, a chunk at a time, so that it need not fit in memory.

A file is plain text, or holds documents: JSON Lines, a JSON list, or Parquet. Any may be compressed.
"""

import contextlib
import io
import json
import lzma
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from learnlab.data.reader import LONGEST_LINE, OPENERS, PARSING_COST, format_suffix, listed
from learnlab.errors import Refusal
from learnlab.memory import require_host_memory

CHUNK = 2**20  # characters
JSON_SUFFIXES = (".jsonl", ".ndjson", ".jsonlines", ".json")
_BEFORE_LAST_WORD = re.compile(r"(?s:.*)\S(?= \S)")  # where no usual tokenizer would join the two sides
_CHOOSE = "In a folder, dataset.pattern chooses the files."


class Text(NamedTuple):
    """The files of each split, in order, and how to read them."""

    train: Sequence[Path]
    val: Sequence[Path] = ()
    test: Sequence[Path] = ()
    encoding: str = "utf-8"
    field: str | None = None  # that holds a document's text. With None, every file is plain text.

    def pieces(self, files: Sequence[Path]) -> Iterator[str | None]:
        """With \\n for every line end and each accent joined to its letter. None ends a document.

        A file of plain text begins on a new line.
        """
        last = "\n"
        for path in files:
            with self._refusing_damage(path):
                if (documents := self._documents(path)) is not None:
                    for document in filter(None, documents):
                        yield from (_cleaned(document), None)
                    continue
                for number, piece in enumerate(_cut_between_words(self._blocks(path))):
                    yield ("\n" if number == 0 and last != "\n" else "") + unicodedata.normalize("NFC", piece)
                    last = piece[-1]

    def _documents(self, path: Path) -> Iterator[str | None] | None:
        """None for plain text."""
        if self.field is None:
            return None
        if format_suffix(path) == ".parquet" or ".parquet" in path.suffixes:
            return self._parquet_documents(path)
        with self._opened(path) as file:
            first = next(filter(str.strip, _lines(file)), "").lstrip()
        if format_suffix(path) == ".json" and first.startswith("["):
            return self._json_documents(path, self._json_list(path))
        if format_suffix(path) in JSON_SUFFIXES or self._is_record(first):
            return self._json_documents(path, self._json_lines(path))
        return None

    def _is_record(self, line: str) -> bool:
        try:
            return line.startswith("{") and self.field in json.loads(line)
        except ValueError:
            return False

    def _json_lines(self, path: Path) -> Iterator[tuple[str, Any]]:
        with self._opened(path) as file:
            for number, line in enumerate(_lines(file), 1):
                if line.strip():
                    yield f"line {number}", _json(line, f"{path}, line {number},")

    def _json_list(self, path: Path) -> Iterator[tuple[str, Any]]:
        require_host_memory(
            PARSING_COST * path.stat().st_size, f"Reading {path} needs", "Save it as JSON Lines."
        )
        records = _json("".join(self._blocks(path)), str(path))
        return ((f"item {number}", record) for number, record in enumerate(records, 1))

    def _json_documents(self, path: Path, records: Iterable[tuple[str, Any]]) -> Iterator[str | None]:
        for place, record in records:
            if isinstance(record, str):
                yield record
                continue
            self._require_field(f"{path}, {place},", list(record) if isinstance(record, dict) else [])
            yield self._document(record[self.field], f"{path}, {place},")

    def _parquet_documents(self, path: Path) -> Iterator[str | None]:
        import pyarrow
        import pyarrow.parquet

        opener = OPENERS.get(path.suffix.lower())
        try:
            with (opener or open)(path, "rb") as file:
                table = pyarrow.parquet.ParquetFile(io.BytesIO(file.read()) if opener else file)
                self._require_field(str(path), table.schema_arrow.names)
                for batch in table.iter_batches(batch_size=1024, columns=[self.field]):
                    yield from (self._document(value, str(path)) for value in batch[0].to_pylist())
        except pyarrow.ArrowException as error:
            raise Refusal(f"{path} cannot be read as Parquet: {str(error).rstrip('.')}.") from error

    def _require_field(self, where: str, fields: list[str]) -> None:
        if self.field not in fields:
            raise Refusal(
                f"{where} has no field {self.field!r}. Set dataset.field to the one that holds the text: it "
                f"has {listed(fields) or 'none'}. {_CHOOSE}"
            )

    def _document(self, value: Any, where: str) -> str | None:
        if not isinstance(value, str | None):
            raise Refusal(
                f"{where} has a value of type {type(value).__name__} in {self.field!r}. Set dataset.field to "
                "a field that holds text."
            )
        return value

    def _blocks(self, path: Path) -> Iterator[str]:
        with self._opened(path) as file:
            block = file.read(CHUNK).removeprefix("\ufeff")
            while block:
                if "\0" in block:
                    raise self._not_text(path, ": it has NUL characters")
                yield block
                block = file.read(CHUNK)

    def _opened(self, path: Path) -> Any:
        return OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=self.encoding)

    @contextlib.contextmanager
    def _refusing_damage(self, path: Path) -> Iterator[None]:
        try:
            yield
        except LookupError:
            raise Refusal(
                f"dataset.encoding={self.encoding} is not an encoding. Try utf-8, cp1252 or utf-16."
            ) from None
        except UnicodeError:
            raise self._not_text(path) from None
        except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
            raise Refusal(f"{path} cannot be read: {str(error).rstrip('.')}.") from error

    def _not_text(self, path: Path, evidence: str = "") -> Refusal:
        return Refusal(
            f"{path} is not {self.encoding} text{evidence}. Give its encoding, such as "
            f"dataset.encoding=cp1252 or dataset.encoding=utf-16. {_CHOOSE}"
        )


def _lines(file: Any) -> Iterator[str]:
    """A line past the limit comes in parts, which are not JSON."""
    return (line.removeprefix("\ufeff") for line in iter(lambda: file.readline(LONGEST_LINE), ""))


def _json(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        reason = getattr(error, "msg", error)
        raise Refusal(
            f"{where} is not JSON ({reason}). JSON Lines have one whole document on each line, of at most "
            f"{LONGEST_LINE:,} characters. {_CHOOSE}"
        ) from None


def _cleaned(document: str) -> str:
    """JSON can hold half of a surrogate pair, which UTF-8 cannot."""
    document = document.encode(errors="replace").decode()
    return unicodedata.normalize("NFC", document.replace("\r\n", "\n").replace("\r", "\n"))


def _cut_between_words(blocks: Iterator[str]) -> Iterator[str]:
    held = ""
    for block in blocks:
        if held:
            cut = found.end() if (found := _BEFORE_LAST_WORD.match(held)) else len(held)
            yield held[:cut]
            held = held[cut:]
        held += block
    if held:
        yield held
