"""The text of some files, a chunk at a time, so that it need not fit in memory.

A file is plain text, or holds documents: JSON Lines, a JSON list, or Parquet. Any may be compressed.
"""

import io
import itertools
import json
import re
import unicodedata
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from learnlab._system.memory import require_host_memory
from learnlab.data import reader
from learnlab.data.reader import LONGEST_LINE, PARSING_COST, Names, Reading, as_tuple, format_suffix, listed
from learnlab.data.tokens.conversations import FIELDS, Conversation
from learnlab.errors import Refusal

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
    field: Names | None = None  # that holds a document's text. With None, every file is plain text.
    find_copies: bool = False  # whether copies are kept from leaking between the splits

    def pieces(self, files: Sequence[Path], left_out: Container[int] = ()) -> Iterator[str | None]:
        """With \\n for every line end and each accent joined to its letter. None ends a document.

        A file of plain text begins on a new line, and a `Conversation` includes its end.
        """
        return (piece for _, _, piece in self.numbered(files, left_out))

    def numbered(
        self, files: Sequence[Path], left_out: Container[int] = ()
    ) -> Iterator[tuple[int, int, str | None]]:
        """Each piece, after its document's number and the count of line ends that were put before it.

        A file of plain text is one document.
        """
        last, numbers = "\n", itertools.count()
        for path in files:
            with Reading(encoding=self.encoding).refusing_damage(path, _CHOOSE):
                if (documents := self._documents(path)) is not None:
                    for document in filter(None, documents):
                        if (number := next(numbers)) not in left_out:
                            yield number, 0, document
                            yield from [] if isinstance(document, Conversation) else [(number, 0, None)]
                elif (number := next(numbers)) not in left_out:
                    for place, piece in enumerate(_cut_between_words(self._blocks(path))):
                        added = int(place == 0 and last != "\n")
                        yield number, added, "\n" * added + unicodedata.normalize("NFC", piece)
                        last = piece[-1]

    @property
    def field_names(self) -> tuple[str, ...]:
        return as_tuple(self.field or ())

    def _documents(self, path: Path) -> Iterator[str] | None:
        """None for plain text."""
        if not self.field:
            return None
        if format_suffix(path) == ".parquet" or ".parquet" in path.suffixes:
            return self._of_records(path, self._parquet_rows(path))
        with self._opened(path) as file:
            first = next(filter(str.strip, _lines(file)), "").lstrip()
        if format_suffix(path) == ".json" and first.startswith("["):
            return self._of_records(path, self._json_list(path))
        if format_suffix(path) in JSON_SUFFIXES or self._is_record(first, path):
            return self._of_records(path, self._json_lines(path))
        return None

    def _is_record(self, line: str, path: Path) -> bool:
        """Whether the first line of a file that is not named as JSON has a field that was asked for."""
        try:
            record = json.loads(line) if line.startswith("{") else {}
        except ValueError:
            return False
        has_field = any(name in record for name in self.field_names)
        if record and not has_field:
            self._refuse_raw_json(path, record)
        return has_field

    def _refuse_raw_json(self, path: Path, record: Collection[str]) -> None:
        raise Refusal(
            f"{path} holds JSON Lines, not plain text. Set dataset.field to the fields that hold the text: "
            f"it has {listed(record)}. To learn the JSON as it is written, set dataset.field=null."
        )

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

    def _parquet_rows(self, path: Path) -> Iterator[tuple[str, Any]]:
        import pyarrow
        import pyarrow.parquet

        is_compressed = path.suffix.lower() in reader.OPENERS
        try:
            with reader.opened(path) as file:
                table = pyarrow.parquet.ParquetFile(io.BytesIO(file.read()) if is_compressed else file)
                names = table.schema_arrow.names
                columns = self._present(names, str(path)) + ["tools"] * ("tools" in names)
                batches = table.iter_batches(batch_size=1024, columns=list(dict.fromkeys(columns)))
                rows = (row for batch in batches for row in batch.to_pylist())
                yield from ((f"row {number}", row) for number, row in enumerate(rows, 1))
        except pyarrow.ArrowException as error:
            raise Refusal(f"{path} cannot be read as Parquet: {str(error).rstrip('.')}.") from error

    def _of_records(self, path: Path, records: Iterable[tuple[str, Any]]) -> Iterator[str]:
        """A record may lack some of several fields, but each must occur in the file."""
        seen = set[str]()
        for place, record in records:
            where, tools = f"{path}, {place},", None
            if isinstance(record, dict):
                seen.update(names := self._present(record, where))
                values, tools = [record[name] for name in names], record.get("tools")
            else:
                values = [record]
            yield self._document([value for value in values if value not in (None, "", [])], tools, where)
        absent = [name for name in self.field_names if name not in seen]
        if seen and absent and len(self.field_names) > 1:
            raise Refusal(f"No record of {path} has the field {absent[0]!r}. Correct dataset.field.")

    def _present(self, names: Collection[str], where: str) -> list[str]:
        """The fields to read from a record with these names. A conversation stands in for `text`."""
        found = [name for name in self.field_names if name in names]
        if not found and self.field_names == ("text",):
            found = [name for name in FIELDS if name in names][:1]
        if not found:
            example = f", as in 'dataset.field=[{','.join(list(names)[:4])}]'" if len(names) > 1 else ""
            raise Refusal(
                f"{where} has no field {listed(self.field_names)}. Set dataset.field to those that hold "
                f"the text, in their order{example}: it has {listed(names) or 'none'}. {_CHOOSE}"
            )
        return found

    def _document(self, values: list[Any], tools: Any, where: str) -> str:
        """Several fields are joined by line ends, or as one conversation."""
        if values and all(isinstance(value, list) for value in values):
            return Conversation.of([turn for turns in values for turn in turns], tools, where, _cleaned)
        for value in values:
            if not isinstance(value, str if len(self.field_names) == 1 else str | int | float):
                raise Refusal(
                    f"{where} has a value of type {type(value).__name__} in {listed(self.field_names)}. Set "
                    "dataset.field to fields that all hold text, or that all hold turns."
                )
        return _cleaned("\n".join(map(str, values)))

    def _blocks(self, path: Path) -> Iterator[str]:
        with self._opened(path) as file:
            block = file.read(CHUNK).removeprefix("\ufeff")
            while block:
                if "\0" in block:
                    raise Reading(encoding=self.encoding).not_text(f"{path}, with NUL characters,", _CHOOSE)
                yield block
                block = file.read(CHUNK)

    def _opened(self, path: Path) -> Any:
        return reader.opened(path, "rt", encoding=self.encoding)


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
