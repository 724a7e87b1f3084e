"""Reads a tokenizer's files: tokenizer.json or SentencePiece's model, and what the configs declare."""

import base64
import itertools
import json
import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from learnlab._system.files import read_json
from learnlab._system.hub import extra, hub_file, optional_file
from learnlab.errors import Refusal

KEY = "dataset.tokenizer"
NAMES = ("tokenizer.json", "tokenizer.model", "spiece.model")


def tokenizer_file(source: str) -> str:
    """A tokenizer as JSON, given as a file, a folder, or a name on the hub."""
    found = (optional_file(source, name, KEY) for name in NAMES)
    path = Path(source) if Path(source).is_file() else next(filter(None, found), None)
    path = path or hub_file(source, NAMES[0], KEY)  # which says what is wrong
    if path.suffix != ".model":
        return path.read_text("utf-8-sig", errors="replace")
    listed = _config(source, "tokenizer_config.json").get("added_tokens_decoder") or {}
    added = _config(source, "added_tokens.json") | {own["content"]: int(n) for n, own in listed.items()}
    return json.dumps({"sentencepiece": base64.b64encode(path.read_bytes()).decode(), "added": added})


def declarations(source: str) -> dict[str, Any]:
    """Those of `eos_token_id`, `chat_template`, and special tokens such as `eos_token`, that a folder has."""
    config = _config(source, "tokenizer_config.json")
    config = config if config.get("eos_token") else config | _config(source, "special_tokens_map.json")
    tokens = {key: own.get("content") if isinstance(own, dict) else own for key, own in config.items()}
    found = {key: own for key, own in tokens.items() if key.endswith("_token") and isinstance(own, str)}
    template = config.get("chat_template")
    if path := _beside(source, "chat_template.jinja"):
        template = path.read_text("utf-8-sig", errors="replace")
    elif isinstance(template, list):
        template = {own["name"]: own["template"] for own in template}.get("default")
    ends = (_config(source, name).get("eos_token_id") for name in ("config.json", "generation_config.json"))
    end = next((own for own in ends if own not in (None, [])), None)
    more = {"chat_template": template, "eos_token_id": end[0] if isinstance(end, list) else end}
    return found | {key: own for key, own in more.items() if own is not None}


def _config(source: str, name: str) -> dict[str, Any]:
    content = (path := _beside(source, name)) and read_json(path)
    return content if isinstance(content, dict) else {}


def _beside(source: str, name: str) -> Path | None:
    """A file with one of the usual names stands for its folder. Any other stands alone."""
    if not (path := Path(source)).is_file():
        return optional_file(source, name, KEY)
    return optional_file(str(path.parent), name, KEY) if path.name in NAMES else None


class SentencePiece:
    """A SentencePiece model with the methods of a `tokenizers.Tokenizer`.

    That library never takes text for a control or an added token, so those are cut out first.
    """

    def __init__(self, content: dict[str, Any]) -> None:
        library = extra("sentencepiece", KEY)
        try:
            self.model = library.SentencePieceProcessor(
                model_proto=base64.b64decode(content["sentencepiece"])
            )
            self._ids = {self.model.id_to_piece(n): n for n in range(self.model.vocab_size())}
            self.unknown = self.model.decode([self.model.unk_id()]).strip()
        except (RuntimeError, IndexError) as error:
            raise Refusal(f"{KEY} is not a SentencePiece model. Give the model's tokenizer.json.") from error
        special = {piece: n for piece, n in self._ids.items() if self.model.is_control(n)} | content["added"]
        self._ids |= special
        self._special = {n: piece for piece, n in special.items() if n != self.model.unk_id()}
        longest_first = sorted(map(re.escape, self._special.values()), key=len, reverse=True)
        self._cuts = re.compile(f"({'|'.join(longest_first) or '(?!)'})")

    def get_vocab(self) -> dict[str, int]:
        return self._ids

    def encode_batch(self, texts: list[str], add_special_tokens: bool) -> list[SimpleNamespace]:
        cut = [self._cuts.split(text) for text in texts]
        plain = iter(self.model.encode([part for parts in cut for part in parts[::2]]))
        ids = ([[self._ids[part]] if n % 2 else next(plain) for n, part in enumerate(parts)] for parts in cut)
        return [SimpleNamespace(ids=list(itertools.chain(*own))) for own in ids]

    def decode(self, ids: list[int], skip_special_tokens: bool) -> str:
        runs = itertools.groupby(ids, self._special.__contains__)
        return "".join(
            "".join(map(self._special.__getitem__, run)) if is_special else self.model.decode(list(run))
            for is_special, run in runs
        )
