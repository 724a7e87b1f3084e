"""A dataset that tokenizes a text.

The splits follow each other: training, validation and test. A held-out split's first window begins with the
token before it, as an input only.
"""

import hashlib
import itertools
import json
import logging
from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

from learnlab.data.copies import report_left_out, report_overlap
from learnlab.data.dataset import Data, TextSize
from learnlab.data.tokens.documents import Text
from learnlab.data.tokens.store import SPLITS, Tokens, tokenized
from learnlab.data.tokens.tokenizer_files import declarations, tokenizer_file
from learnlab.data.tokens.tokenizers import Tokenizer, require_little_lost
from learnlab.data.tokens.windows import Windows
from learnlab.errors import Refusal
from learnlab.settings import construct

log = logging.getLogger(__name__)


class TokenizedText(Windows):
    most_altered: ClassVar[float] = 0.001  # of a split's bytes. Beyond it there are no bits per byte.

    tokenizer: str
    _pretrained: str | None = None  # model.pretrained
    _inherited: Tokenizer | None = None  # that of the run in train.init_from

    @abstractmethod
    def text(self) -> Text: ...

    def for_tokenizer(self, name: str | None) -> Self:
        return replace(self, _pretrained=name)

    def for_encoding(self, saved: dict[str, Any]) -> Self:
        if saved.get("kind") != Tokenizer.kind:
            return self
        fields = {key: value for key, value in saved.items() if key != "kind"}
        return replace(self, _inherited=construct(Tokenizer, fields, "inputs.json"))

    def load(self, stream: bool = False) -> Data:
        tokens = self._tokens()
        if (vocabulary := tokens.tokenizer.size) < 2:
            raise Refusal("The text has one kind of token only.")
        spans, saved = self._spans(tokens), tokens.tokenizer.saved()
        strides = self.training_stride, self.context, self.context
        thinning = [self.eval_windows] if self.eval_windows else []
        checksum = hashlib.sha256(json.dumps([tokens.checksum, saved, spans, strides, *thinning]).encode())
        sequences = [tokens.ids[first - 1 : end] for first, end in spans]
        splits = self.windows(sequences, vocabulary, tokens.checksum, stream)
        return Data(
            splits, self.schema(vocabulary), checksum.hexdigest(), saved, None, {}, self._text_size(tokens)
        )

    @property
    def _shares(self) -> tuple[float, float]:
        return self.validation, 0.2 if self.test is None else self.test

    def _tokens(self) -> Tokens:
        is_fixed = bool(self._pretrained or self._inherited)
        tokens = tokenized(self.text(), self._tokenizer(), self._shares, is_fixed)
        for split, extent in zip(("training", "validation", "test"), tokens.extents.values(), strict=True):
            require_little_lost(extent.lost / max(1, extent.characters), split)
        report_left_out(tokens.copies["train"][0])
        for split in SPLITS[1:]:
            shared, total = tokens.copies[split]
            report_overlap(split, shared, total, "documents")
        return tokens

    def _tokenizer(self) -> Tokenizer | None:
        """None for the text's own characters."""
        inherited = self._inherited
        if self.tokenizer == "auto":
            return inherited or (self._declared(_from_file(self._pretrained)) if self._pretrained else None)
        if self.tokenizer == "characters":
            chosen = inherited if inherited and inherited.alphabet else None
        else:
            chosen = Tokenizer() if self.tokenizer == "bytes" else _from_file(self.tokenizer)
            if inherited and replace(inherited, config=None, end_of_document=None) == chosen:
                return inherited
        if not self._suits_weights(chosen):
            raise Refusal(
                f"dataset.tokenizer={self.tokenizer} numbers its tokens differently from "
                f"model.pretrained={self._pretrained}. The tokenizer must be the model's own, as with "
                "dataset.tokenizer=auto."
            )
        return chosen and self._declared(chosen)

    def _suits_weights(self, tokenizer: Tokenizer | None) -> bool:
        """Whether it has the vocabulary of a pretrained model's own tokenizer, if that comes with one."""
        if not self._pretrained:
            return True
        try:
            return _from_file(self._pretrained).vocabulary == (tokenizer.vocabulary if tokenizer else {})
        except Refusal:
            return True

    def _declared(self, tokenizer: Tokenizer) -> Tokenizer:
        """With what the model's folder declares, and over that the folder of dataset.tokenizer."""
        found = declarations(self._pretrained) | {"is_pretrained": True} if self._pretrained else {}
        found |= declarations(self.tokenizer) if self.tokenizer != "auto" and tokenizer.tokenizer else {}
        return replace(tokenizer, config=json.dumps(found, sort_keys=True) if found else None)

    def _text_size(self, tokens: Tokens) -> TextSize | None:
        extents = {split: extent for split, extent in tokens.extents.items() if extent.tokens}
        ratios = {split: own.bytes / own.tokens for split, own in extents.items()}
        altered = max(own.altered / max(1, own.bytes) for own in extents.values())
        if altered > self.most_altered:
            log.warning(
                "dataset.tokenizer=%s alters %.1f%% of a split's bytes, such as spacing or letter case. So "
                "it has no bits per byte, and is not ranked against other tokenizers.",
                *(self.tokenizer, 100 * altered),
            )
            ratios = {}
        return TextSize(tokens.text_checksum, ratios)

    def _spans(self, tokens: Tokens) -> list[tuple[int, int]]:
        """For training, validation and test: the place of the first target, and that after the last."""
        val, test, count = itertools.accumulate(tokens.extents[split].tokens for split in SPLITS)
        return [(1, self.training_length(val, count)), (val, test), (test, count)]


def _from_file(source: str) -> Tokenizer:
    return Tokenizer(tokenizer=tokenizer_file(source))
