"""`dataset=text`: labelled messages, as bags of words."""

import csv
import dataclasses
import functools
import itertools
import logging
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from learnlab.data.causes import all_causes
from learnlab.data.copies import kept_together
from learnlab.data.dataset import Encoding, Stored
from learnlab.data.files.formats import TYPED_SUFFIXES, from_frame, open_table
from learnlab.data.files.layout import SAMPLE, read_table
from learnlab.data.files.table import TextTable
from learnlab.data.files.user import UserTables
from learnlab.data.normalization import Normalization
from learnlab.data.reader import Reading, folded, format_suffix
from learnlab.data.sparse import Sparsity, is_sparse_better, stored_bytes
from learnlab.errors import Refusal
from learnlab.settings import Count

log = logging.getLogger(__name__)

Features = Literal["presence", "counts", "tfidf"]
MESSAGE_NAMES = ("text", "message")
# Chinese and Japanese have no spaces, so each character counts as a word. \w lacks the vowel signs of
# Indic scripts, and would cut their words apart.
_IDEOGRAPHS = r"\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_IDEOGRAPHS}]|(?:[^\W{_IDEOGRAPHS}]|[\u0300-\u036f\u0900-\u0963\u0966-\u0dff])+")


def words(message: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", message).casefold())


def terms(message: str, pairs: bool) -> list[str]:
    """Its words and, with `pairs`, each two neighbours with a space between them."""
    found = words(message)
    return found + [" ".join(pair) for pair in itertools.pairwise(found)] if pairs else found


class Vocabulary(Encoding):
    """One feature a word, or a pair of words. Others are passed over."""

    kind: ClassVar[str] = "text"
    options: ClassVar[tuple[str, ...]] = ("encoding", "separator", "quotes", "header", "skip_lines")

    columns: tuple[str, ...]  # all of the training file's
    named: bool
    input: str
    labels: tuple[str, ...]  # by which to recognize a labelled file
    features: Features
    encoding: str
    words: tuple[str, ...]
    word_pairs: bool | None = None
    idf: tuple[float, ...] | None = None  # of each word, for tfidf

    def defaults(self) -> dict[str, Any]:
        return {"encoding": self.encoding}

    def __call__(self, raw: TextTable) -> Any:
        return self._vectors(raw.column(self.input).tolist(), raw.reading)

    def new_inputs(self, source: Any, reading: Reading) -> Any:
        if isinstance(source, Path):
            messages = self._read(source, reading)
        elif isinstance(source, pd.DataFrame):
            messages = self._pick(from_frame(source, reading))
        else:
            messages = list(source)
            for number, message in enumerate(messages, 1):
                if not isinstance(message, str):
                    raise Refusal(f"Message {number} is of type {type(message).__name__}, not text.")
        if not messages:
            raise Refusal("The inputs hold no examples.")
        x = self._vectors(messages, reading)
        if blank := np.count_nonzero(x.sum(axis=1) == 0):
            log.warning("%d of %d messages hold no word that the model knows.", blank, len(messages))
        return x

    def _vectors(self, messages: Sequence[str], reading: Reading) -> Any:
        from sklearn.feature_extraction.text import CountVectorizer
        from sklearn.preprocessing import normalize

        if not self.sparse:
            what = f"{len(messages):,} messages of {len(self.words):,} features"
            reading.require_room(4 * len(messages) * len(self.words), what)
        x = CountVectorizer(
            analyzer=functools.partial(terms, pairs=bool(self.word_pairs)),
            vocabulary=self.words,
            binary=self.features == "presence",
            dtype=np.float32,
        ).transform(messages)
        if self.idf:
            x.data *= np.array(self.idf, np.float32)[x.indices]
            x = normalize(x, copy=False)
        return x if self.sparse else x.toarray()

    def _read(self, path: Path, reading: Reading) -> list[str]:
        """The messages of a table or, in a file that shows no sign of being one, of the lines."""
        if format_suffix(path) in TYPED_SUFFIXES:
            return self._pick(open_table(path, reading))
        numbered = enumerate(reading.text(path).split("\n"), 1)
        lines = [line for number, line in numbered if line.strip() and number not in reading.skip_lines]
        rows = [[cell.strip(' "') for cell in re.split("[\t;,|]", line)] for line in lines[:SAMPLE]]
        names = [self.input] * self.named + list(MESSAGE_NAMES)
        # Below the first line only the training file's own name counts, since a message may say "text".
        heads = [set(map(folded, row)) for row in rows[:10]]
        found = [name for name in names if heads and folded(name) in heads[0]]
        found += [self.input for head in heads if self.named and folded(self.input) in head]
        labelled = sum(
            "\t" in line.strip() or (len(row) > 1 and bool({row[0], row[-1]} & set(self.labels)))
            for line, row in zip(lines, rows, strict=False)
        )
        is_csv = format_suffix(path) == ".csv"
        has_columns = is_csv and len(lines) > 1 and _is_rectangle(lines[:SAMPLE])
        if found or has_columns or 2 * labelled > len(rows) or reading.separator != "auto":
            return self._pick(read_table(path, reading, found[:1], self.labels))
        if reading.header == "auto":
            log.warning("%s: reading one message a line, with no header (header, separator).", path)
        if is_csv or reading.header not in ("auto", False) or reading.quotes is True:
            header = False if reading.header == "auto" else reading.header
            return self._pick(read_table(path, dataclasses.replace(reading, separator="tab", header=header)))
        return lines

    def _pick(self, table: TextTable) -> list[str]:
        for name in [self.input] * self.named + list(MESSAGE_NAMES) if table.named else ():
            if found := table.matches(name):
                return table.column(found[0]).tolist()
        others = [name for name in table.names if not set(table.column(name)) <= set(self.labels)]
        if not others:
            raise Refusal(f"{table.source} holds labels, and no messages.")
        if len(others) == 1:
            return table.column(others[0]).tolist()
        return (
            table.aligned([self.input], [self.columns, [self.input]], self.named).column(self.input).tolist()
        )


def _is_rectangle(lines: list[str]) -> bool:
    """Whether commas or semicolons cut every line into the same number of cells."""
    cut = (csv.reader((line[:10_000] for line in lines), delimiter=separator) for separator in ",;")
    return any(len(widths := set(map(len, rows))) == 1 and widths != {1} for rows in cut)


class Text(UserTables):
    input: str | None = None
    features: Features = "presence"
    word_pairs: bool = False
    vocabulary: Count = 10_000
    sparse: Sparsity = "auto"
    normalize: Normalization = "none"

    @all_causes()
    def read(self) -> Stored:
        (path, reading), *test = self.sources()
        table = self.open_table(path, reading, [name for name in (self.target, self.input) if name])
        message = self._find_input(table)
        target = self.find_target(table, [name for name in table.names if name != message])
        if target == message:
            raise Refusal(f"dataset.input and dataset.target both name {target!r}.")
        numeric = {message: False, target: self.target_is_numeric(table, target)}
        tables = [table]
        for path, reading in test:
            other = self.open_table(
                path, reading, list(numeric) if table.named else (), set(table.column(target))
            )
            tables.append(other.aligned(list(numeric), [table.names], table.named))
        tables = [
            self.complete_rows(each.with_decimal([target] * numeric[target]), target, numeric)
            for each in tables
        ]

        def fit(train: TextTable) -> Vocabulary:
            counts = Counter(
                word for text in train.column(message) for word in set(terms(text, self.word_pairs))
            )
            kept = sorted(counts, key=lambda word: (-counts[word], word))[: self.vocabulary]
            if not kept:
                raise Refusal(f"{table.source}, column {message!r}, holds no words. Check dataset.input.")
            if len(kept) < len(counts):
                log.warning(
                    "Keeping the commonest %d of %d words (dataset.vocabulary).", len(kept), len(counts)
                )
            total, kept = sum(map(len, tables)), sorted(kept)
            entries = sum(counts[word] for word in kept) * total // len(train)
            is_sparse = is_sparse_better(self.sparse, total, len(kept), entries)
            reading.require_room_for_arrays(
                stored_bytes(total, entries, 4) if is_sparse else 4 * total * len(kept),
                f"{table.source}: {total:,} messages of {len(kept):,} features",
                "lower dataset.vocabulary" + ("" if is_sparse else ", or set dataset.sparse=true"),
            )
            idf = (1 + math.log((1 + len(train)) / (1 + counts[word])) for word in kept)
            return Vocabulary(
                columns=table.names,
                named=table.named,
                input=message,
                labels=tuple(sorted(set(train.column(target)))[:1000]),
                features=self.features,
                encoding=self.encoding,
                words=tuple(kept),
                word_pairs=self.word_pairs or None,
                idf=tuple(round(weight, 6) for weight in idf) if self.features == "tfidf" else None,
                sparse=is_sparse or None,
            )

        stored = self.labelled_tables(tables, target, numeric[target], fit)
        if not self.groups_copies:
            return stored
        spellings = np.array([" ".join(words(text)) for text in tables[0].column(message)], object)
        return stored._replace(groups=kept_together(pd.factorize(spellings)[0], table.source))

    def _find_input(self, table: TextTable) -> str:
        if self.input is not None:
            return table.find(self.input, "dataset.input")
        target = self.target and table.find(self.target, "dataset.target")
        others = [name for name in table.names if name != target] or list(table.names)
        usual = [own for name in MESSAGE_NAMES for own in table.matches(name) if own in others]
        message = max(usual or others, key=lambda name: sum(map(len, set(table.column(name)))))
        if len(table.names) > 2:
            log.warning("%s: reading messages from the column %r (dataset.input).", table.source, message)
        return message
