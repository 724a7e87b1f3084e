"""Text to token ids and back. A run saves its tokenizer whole, in inputs.json."""

import functools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from learnlab.data.dataset import Encoding
from learnlab.data.reading import Reading, shown
from learnlab.errors import Refusal
from learnlab.hub import extra, hub_file

KEY = "dataset.tokenizer"


class Tokenizer(Encoding):
    """With neither field, a token is a byte of UTF-8."""

    kind: ClassVar[str] = "tokens"

    alphabet: str | None = None  # a token is one of these characters, which are sorted
    tokenizer: str | None = None  # the content of a tokenizer.json

    @property
    def size(self) -> int:
        if self.tokenizer:
            return 1 + max(_parsed(self.tokenizer).get_vocab().values())
        return len(self.alphabet) if self.alphabet else 256

    def __call__(self, raw: str) -> np.ndarray:
        if self.tokenizer:
            return np.array(_parsed(self.tokenizer).encode(raw, add_special_tokens=False).ids, np.int32)
        if not self.alphabet:
            return np.frombuffer(raw.encode(errors="replace"), np.uint8)
        known, given = _code_points(self.alphabet), _code_points(raw)
        ids = np.searchsorted(known, given).clip(max=len(known) - 1)
        for place in np.flatnonzero(known[ids] != given)[:1]:
            raise Refusal(
                f"The character {shown(raw[place])} is not in the text that the model was made for."
            )
        return ids

    def decode(self, ids: Iterable[int]) -> str:
        if self.tokenizer:
            return _parsed(self.tokenizer).decode(list(map(int, ids)), skip_special_tokens=False)
        if self.alphabet:
            return "".join(self.alphabet[number] for number in ids)
        return bytes(map(int, ids)).decode(errors="replace")

    def new_inputs(self, source: Any, reading: Reading) -> np.ndarray:
        raise Refusal(
            "A language model predicts for arrays of token ids. To continue a text, use "
            "`learnlab eval analysis=sample analysis.prompt=TEXT`."
        )


def tokenizer_file(source: str) -> str:
    """The content of a tokenizer.json, given as a file, a folder, or a name on the hub."""
    path = Path(source) if Path(source).is_file() else hub_file(source, "tokenizer.json", KEY)
    text = path.read_text("utf-8-sig", errors="replace")
    _parsed(text)
    return text


@functools.lru_cache(maxsize=4)
def _parsed(text: str) -> Any:
    library = extra("tokenizers", KEY)
    try:
        # Many files ask for these two, which would cut each piece of the text to a sentence.
        tokenizer = library.Tokenizer.from_str(
            json.dumps(json.loads(text) | {"truncation": None, "padding": None})
        )
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from its version 1
    except Exception as error:  # the library has no class of its own for this
        raise Refusal(f"{KEY} is not a tokenizer.json: {error}.") from error


def _code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", errors="surrogatepass"), "<u4")
