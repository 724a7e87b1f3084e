"""Earlier readings of a file that today's settings cannot say. docs/reference/file-formats.md lists them.

Where a migrated node has `earlier_rules`, the class here stands in for the one of the same name.
"""

import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from learnlab.data.builtin import novels, shakespeare
from learnlab.data.dataset import Data, Stored, TextSize, Use
from learnlab.data.files import (
    columns,
    formats,
    image_folder,
    images,
    layout,
    libsvm,
    npz,
    numerals,
    tabular,
    text,
)
from learnlab.data.files.table import TextTable
from learnlab.data.files.user import UserFiles, UserTables
from learnlab.data.reader import Reading, format_suffix
from learnlab.data.tokens import corpus, documents
from learnlab.data.tokens.split_files import Files, for_training
from learnlab.data.tokens.store import Tokens, cut_points, tokenized
from learnlab.data.tokens.texts import TokenizedText
from learnlab.data.tokens.tokenizers import Tokenizer
from learnlab.interfaces import Params, Schema
from learnlab.models import llama, transformer
from learnlab.models.pretrained import Weights


class _Files(UserFiles):
    earlier_rules: Literal[1, 2]

    def for_use(self, use: Use) -> Self:
        if use == "unlabelled" and self.earlier_rules == 1:
            return super().for_use("other")
        return super().for_use("linear" if use == "linear_unit" else use)

    def _centred(self, data: Data) -> Data:
        return data if self.earlier_rules == 1 else super()._centred(data)


class Libsvm(libsvm.Libsvm, _Files):
    pass


class Npz(npz.Npz, _Files):
    pass


class ImageFolder(image_folder.ImageFolder, _Files):
    def _is_deep(self, image: Any) -> bool:
        return self.earlier_rules > 1 and images.is_deep(image)

    def _size_of(self, image: Any) -> tuple[int, int]:
        """The first rules turn a TIFF's size again, and no PNG's."""
        if self.earlier_rules > 1:
            return images.upright_size(image)
        return image.size if image.format != "PNG" and images.is_turned(image) else image.size[::-1]


class _Tables(UserTables, _Files):
    def open_table(
        self, path: Path, reading: Reading, names: Collection[str] = (), values: Collection[str] = ()
    ) -> TextTable:
        """A typed column was read as its CSV file's text, and a second header as an example."""
        if format_suffix(path) in formats.TYPED_SUFFIXES:
            table = formats.open_table(path, reading)
            return replace(table, cells=np.column_stack(list(map(table.column, table.names))), typed={})
        content, wanted = reading.text(path), layout.header_names(names)
        knows_spaces = self.earlier_rules > 1 or reading.separator != "auto"
        separator = (layout.find_separator if knows_spaces else layout.best_mark)(content, reading, wanted)
        rows = layout.parse(path, content, separator, reading)
        if self.earlier_rules > 1:
            rows = layout.without_row_names(path, rows, reading)
        elif separator != " " and '" ' in content:  # a quote within a cell was taken for a closing one
            for _, cells in rows:
                cells[:] = [re.sub(rf'" +(?=[{separator}\n])', '"', cell) for cell in cells]
        return layout.tabulate(path, rows, separator, reading, wanted, values)


class Text(text.Text, _Tables):
    pass


class _SpelledColumns(tabular.Columns):
    """In which 1 and 1.0 are two categories."""

    def _value(self, cell: str, mark: str) -> str:
        return cell


class Csv(tabular.Csv, _Tables):
    def read(self) -> Stored:
        stored = super().read()
        usual: Any = stored.fit

        def fit(train: TextTable) -> tabular.Columns:
            found = replace(usual(train), cycles=None)
            if self.earlier_rules > 1:
                return found
            spellings = {name: tuple(sorted(set(train.column(name)) - {""})) for name in found.categories}
            return _SpelledColumns(**vars(found) | {"categories": spellings})

        return stored._replace(fit=fit)

    def _without_units(
        self, table: TextTable, names: list[str], target: str | None
    ) -> tuple[TextTable, dict[str, str]]:
        return table, {}

    def _kinds_of(
        self, table: TextTable, names: Sequence[str], categorical: Collection[str], chosen: bool
    ) -> dict[str, columns.Kind]:
        """Counters were inputs. The first rules know neither dates nor codes."""
        kinds: dict[str, columns.Kind] = {}
        for name in names:
            cells, is_categorical = table.column(name), name in categorical
            kind, _ = columns.kind_of(table, name, is_categorical)
            if self.earlier_rules == 1 and not is_categorical and name not in table.nominal:
                kind = "number" if numerals.is_numeric(cells) else "category"
            if any(cells) and (chosen or is_categorical or not columns.identifies(name, cells, kind)):
                kinds[name] = kind
        return kinds


class _Texts(TokenizedText):
    """No tokenizer's config is read. The first rules tokenize the whole text, and cut it by tokens."""

    most_altered = math.inf

    earlier_rules: Literal[1, 2, 3]

    def _declared(self, tokenizer: Tokenizer) -> Tokenizer:
        return tokenizer

    def _suits_weights(self, tokenizer: Tokenizer | None) -> bool:
        return self.earlier_rules == 1 or super()._suits_weights(tokenizer)

    def _tokens(self) -> Tokens:
        if self.earlier_rules > 1:
            return super()._tokens()
        return tokenized(self.text(), self._tokenizer(), (0, 0))

    def _spans(self, tokens: Tokens) -> list[tuple[int, int]]:
        if self.earlier_rules > 1:
            return super()._spans(tokens)
        count = len(tokens.ids)
        val, test = cut_points(count, *self._shares)
        return [(1, self.training_length(val, count)), (val, test), (test, count)]

    def _text_size(self, tokens: Tokens) -> TextSize | None:
        return super()._text_size(tokens) if self.earlier_rules > 1 else None


class TinyShakespeare(shakespeare.TinyShakespeare, _Texts):
    pass


class EnglishNovels(novels.EnglishNovels, _Texts):
    pass


class _TextWithRawJson(documents.Text):
    def _refuse_raw_json(self, path: Path, record: Collection[str]) -> None:
        """It was read as plain text."""


class Corpus(corpus.Corpus, _Texts):
    def files(self) -> Files:
        return for_training(self.matching("path", self.path)) if self.earlier_rules == 1 else super().files()

    def text(self) -> documents.Text:
        return _TextWithRawJson(*super().text())


class Llama(llama.Llama):
    earlier_rules: Literal[3]

    def start(self, schema: Schema, examples: Callable[[], Any]) -> Params:
        return Weights(self.pretrained, "llama", self, schema).params() if self.pretrained else {}


class Transformer(transformer.Transformer):
    earlier_rules: Literal[3]

    def start(self, schema: Schema, examples: Callable[[], Any]) -> Params:
        return Weights(self.pretrained, "transformer", self, schema).params() if self.pretrained else {}
