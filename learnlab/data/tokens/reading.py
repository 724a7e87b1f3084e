"""The text of some files, a piece at a time, so that it need not fit in memory."""

import lzma
import re
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from learnlab.data.reading import OPENERS
from learnlab.errors import Refusal

PIECE = 2**20  # characters
_BEFORE_LAST_WORD = re.compile(r"(?s:.*)\S(?= \S)")  # where no usual tokenizer would join the two sides


def pieces(files: Sequence[Path], encoding: str) -> Iterator[str]:
    """With \\n for every line end and each accent joined to its letter. Each file begins on a new line."""
    last = "\n"
    for path in files:
        for number, piece in enumerate(_cut_between_words(_blocks(path, encoding))):
            yield "\n" * (number == 0 and last != "\n") + unicodedata.normalize("NFC", piece)
            last = piece[-1]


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


def _blocks(path: Path, encoding: str) -> Iterator[str]:
    remedy = (
        "Give its encoding, such as dataset.encoding=cp1252 or dataset.encoding=utf-16. In a folder, "
        "dataset.pattern chooses the files."
    )
    try:
        with OPENERS.get(path.suffix.lower(), open)(path, "rt", encoding=encoding) as file:
            block = file.read(PIECE).removeprefix("\ufeff")
            while block:
                if "\0" in block:
                    raise Refusal(f"{path} is not {encoding} text: it has NUL characters. {remedy}")
                yield block
                block = file.read(PIECE)
    except LookupError:
        raise Refusal(
            f"dataset.encoding={encoding} is not an encoding. Try utf-8, cp1252 or utf-16."
        ) from None
    except UnicodeError:
        raise Refusal(f"{path} is not {encoding} text. {remedy}") from None
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise Refusal(f"{path} cannot be read: {str(error).rstrip('.')}.") from error
