"""Text to token ids and back. A run saves its tokenizer whole, in inputs.json."""

import functools
import json
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from learnlab._system.hub import extra
from learnlab.data.dataset import Encoding
from learnlab.data.reader import Reading, shown
from learnlab.data.tokens.conversations import Conversation
from learnlab.data.tokens.tokenizer_files import KEY, SentencePiece
from learnlab.errors import Refusal

MOST_LOST = 0.05  # of a split's characters
# The usual names of an end-of-document token, for new weights under a tokenizer that declares none.
END_TOKENS = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[EOS]", "<|eos|>", "[SEP]")
_LOSSLESS = "Use a tokenizer that was made for this text, or dataset.tokenizer=bytes, which loses nothing."


class Tokenizer(Encoding):
    """With neither `alphabet` nor `tokenizer`, a token is a byte of UTF-8."""

    kind: ClassVar[str] = "tokens"

    alphabet: str | None = None  # a token is one of these characters, which are sorted
    tokenizer: str | None = None  # the content of a tokenizer.json, or a SentencePiece model in JSON
    config: str | None = None  # as JSON: the special tokens and the chat template that its folder declares
    end_of_document: int | None = None  # the id that follows each document, where the text has documents

    @property
    def size(self) -> int:
        return max(self._text_tokens, 1 + (self.end_of_document or 0))

    @property
    def vocabulary(self) -> dict[str, int]:
        """Of a tokenizer.json. Empty for characters and bytes."""
        return _parsed(self.tokenizer).vocabulary if self.tokenizer else {}

    @functools.cached_property
    def declared(self) -> dict[str, Any]:
        return json.loads(self.config or "{}")

    def with_end_of_document(self, is_fixed: bool) -> Self:
        """The declared token, or else a usual or a new one; or a line end, if the vocabulary `is_fixed`."""
        if self.end_of_document is not None:
            return self
        named = self.vocabulary.get(self.declared.get("eos_token", ""))
        built_in = _parsed(self.tokenizer).end if self.tokenizer else None
        for number in (named, self.declared.get("eos_token_id"), built_in):
            if isinstance(number, int) and 0 <= number < self._text_tokens:
                return replace(self, end_of_document=number)
        if self.declared.get("is_pretrained"):
            raise Refusal(
                "model.pretrained declares no end-of-document token that its tokenizer has, and the text has "
                "documents. Set eos_token in its tokenizer_config.json, or eos_token_id in its config.json."
            )
        if own := [self.vocabulary[name] for name in END_TOKENS if name in self.vocabulary]:
            return replace(self, end_of_document=own[0])
        if not is_fixed:
            return replace(self, end_of_document=self._text_tokens)
        if not len(line_end := self("\n")):
            raise Refusal("The model's tokenizer has no token that can end a document. Give plain text.")
        return replace(self, end_of_document=int(line_end[-1]))

    def __call__(self, raw: str) -> np.ndarray:
        if self.tokenizer:
            return self.encode_batch([raw])[0]
        if not self.alphabet:
            return np.frombuffer(raw.encode(errors="replace"), np.uint8)
        known, given = _code_points(self.alphabet), _code_points(raw)
        ids = np.searchsorted(known, given).clip(max=len(known) - 1)
        for place in np.flatnonzero(known[ids] != given)[:1]:
            raise Refusal(
                f"The character {shown(raw[place])} is not in the text that the model was made for. A model "
                "that is trained with dataset.tokenizer=bytes takes any character."
            )
        return ids

    def encode_batch(self, texts: list[str]) -> list[np.ndarray]:
        """The ids of each text. A tokenizer's library takes them on all cores."""
        if not self.tokenizer:
            return list(map(self, texts))
        try:
            encodings = _parsed(self.tokenizer).library.encode_batch(texts, add_special_tokens=False)
        except Exception as error:  # the library has no class of its own for this
            raise Refusal(f"{KEY} cannot tokenize this text: {error}. {_LOSSLESS}") from error
        return [np.array(encoding.ids, np.int32) for encoding in encodings]

    def spelled(self, piece: str) -> str:
        """The text to tokenize: a conversation goes through the chat template, if there is one."""
        if isinstance(piece, Conversation) and (template := self.declared.get("chat_template")):
            return piece.rendered(template, self.declared)
        return piece

    def decode(self, ids: Iterable[int]) -> str:
        """A token that was added to end documents is spelled as GPT-2's is."""
        documents: list[list[int]] = [[]]
        for number in map(int, ids):
            if number < self._text_tokens:
                documents[-1].append(number)
            else:
                documents.append([])
        return END_TOKENS[0].join(map(self._decoded, documents))

    def lost(self, raw: str, ids: np.ndarray) -> tuple[str, int]:
        """Return the letters of `raw` that its `ids` do not give back, and how many bytes they alter.

        Spacing, letter case and accents, which many tokenizers normalize, are altered but not lost.
        """
        if not self.tokenizer or (decoded := self._decoded(ids.tolist())) == raw:
            return "", 0
        given, returned = (
            Counter(text.removeprefix(" ").encode(errors="replace")) for text in (raw, decoded)
        )
        altered = max((given - returned).total(), (returned - given).total())
        if unknown := _parsed(self.tokenizer).unknown:
            raw, decoded = raw.replace(unknown, ""), decoded.replace(unknown, "")
        return "".join((_letters(raw) - _letters(decoded)).elements()), altered

    def new_inputs(self, source: Any, reading: Reading) -> np.ndarray:
        raise Refusal(
            "A language model predicts for arrays of token ids. To continue a text, use "
            "`learnlab eval analysis=sample analysis.prompt=TEXT`."
        )

    @property
    def _text_tokens(self) -> int:
        if self.tokenizer:
            return _parsed(self.tokenizer).size
        return len(self.alphabet) if self.alphabet else 256

    def _decoded(self, ids: list[int]) -> str:
        if self.tokenizer:
            return _parsed(self.tokenizer).library.decode(ids, skip_special_tokens=False)
        if self.alphabet:
            return "".join(self.alphabet[number] for number in ids)
        return bytes(ids).decode(errors="replace")


def require_little_lost(share: float, split: str) -> None:
    """A model is not scored on what its tokenizer loses, so its perplexity would say little of the text."""
    if share > MOST_LOST:
        raise Refusal(
            f"{KEY} loses {share:.0%} of the {split} text, which it drops or turns into its unknown token, "
            f"and the limit is {MOST_LOST:.0%}. {_LOSSLESS}"
        )


class _Parsed(NamedTuple):
    library: Any  # the tokenizer as the `tokenizers` library has it
    vocabulary: dict[str, int]
    size: int
    unknown: str | None  # the token that stands for what is not in the vocabulary
    end: int | None = None  # the id that a SentencePiece model has for the end of a text


@functools.lru_cache(maxsize=4)
def _parsed(text: str) -> _Parsed:
    if text.startswith('{"sentencepiece"'):
        pieces = SentencePiece(json.loads(text))
        ids = pieces.get_vocab()
        return _Parsed(pieces, ids, 1 + max(ids.values()), pieces.unknown, pieces.model.eos_id())
    library = extra("tokenizers", KEY)
    try:
        # Many files ask for these two, which would cut each chunk of the text to a sentence.
        content = json.loads(text) | {"truncation": None, "padding": None}
        model = content["model"]
        if model.get("dropout"):  # it would give other tokens each time
            model["dropout"] = None
        content["decoder"] = content.get("decoder") or _implied_decoder(content)
        tokenizer = library.Tokenizer.from_str(json.dumps(content))
        tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # from its version 1
        unknown = (
            model.get("unk_token") if model.get("unk_id") is None else model["vocab"][model["unk_id"]][0]
        )
        vocabulary = tokenizer.get_vocab()
        return _Parsed(tokenizer, vocabulary, 1 + max(vocabulary.values()), unknown)
    except Exception as error:  # the library has no class of its own for this
        raise Refusal(f"{KEY} is not a tokenizer.json: {error}.") from error


def _implied_decoder(content: dict[str, Any]) -> dict[str, Any] | None:
    """Tokens that spell bytes are not text without one, and a home-made file often has none."""
    if "ByteLevel" in json.dumps([content.get("pre_tokenizer"), content.get("normalizer")]):
        return {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    return {"type": "ByteFallback"} if content["model"].get("byte_fallback") else None


def _letters(text: str) -> Counter[str]:
    """How often each character occurs, apart from spacing, letter case and accents."""
    counts = Counter[str]()
    for character, count in Counter(unicodedata.normalize("NFKC", text)).items():
        parts = unicodedata.normalize("NFD", character.casefold())
        plain = "".join(part for part in parts if not part.isspace() and unicodedata.category(part) != "Mn")
        for letter in unicodedata.normalize("NFC", plain):
            counts[letter] += count
    return counts


def _code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", errors="surrogatepass"), "<u4")
