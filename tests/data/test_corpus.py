"""Texts as tokens: their splits, their files as people save them, and the cache."""

import gzip
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from support import write_tokenizer

from learnlab._system import memory
from learnlab._system.files import cache_folder
from learnlab.data.builtin import shakespeare
from learnlab.data.records import Records
from learnlab.data.tokens import documents, store
from learnlab.data.tokens.corpus import Corpus
from learnlab.data.tokens.tokenizers import Tokenizer
from learnlab.errors import Refusal
from learnlab.interfaces.types import NO_CLASS

TEXT = "".join(f"Café {word} n°{number}, 🙂\n" for number, word in enumerate(["to be", "or not"] * 30))


def load(path="text.txt", stream=False, **keys):
    keys = {"context": 7, "tokenizer": "auto", "validation": 0.1, "test": 0.2} | keys
    return Corpus(path=str(path), **keys).load(stream)


def arrays(split):
    return [part.read(np.arange(len(part))) if isinstance(part, Records) else part[:] for part in split]


def tokenizer_of(data):
    return Tokenizer(**{key: value for key, value in data.encoding.items() if key != "kind"})


@pytest.fixture(autouse=True)
def text_file(offline_in_an_empty_folder):
    Path("text.txt").write_text(TEXT, encoding="utf-8")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("tokenizer", "context"), [("characters", 7), ("bytes", 16), ("characters", 1)])
def test_every_token_is_a_target_once_in_order_and_follows_its_input(stream, tokenizer, context):
    data = load(stream=stream, tokenizer=tokenizer, context=context)
    ids, splits = tokenizer_of(data)(TEXT), [arrays(split) for split in data.splits[:3]]
    inputs, targets = ([split[part][split[1] != NO_CLASS] for split in splits] for part in (0, 1))
    np.testing.assert_array_equal(np.concatenate(targets), ids[1:])
    np.testing.assert_array_equal(np.concatenate(inputs), ids[:-1])
    assert [len(own) for own in targets[1:]] == [
        round(0.1 * (len(ids) - round(0.2 * len(ids)))),
        round(0.2 * len(ids)),
    ]
    assert tokenizer_of(data).decode(ids) == TEXT
    assert data.schema.outputs == (256 if tokenizer == "bytes" else len(set(TEXT)))


@pytest.mark.parametrize("tokenizer", ["characters", "bytes"])
def test_a_file_as_people_save_it_gives_the_same_tokens(tokenizer, monkeypatch):
    expected = load(tokenizer=tokenizer).checksum
    monkeypatch.setattr(documents, "CHUNK", 50)
    half = TEXT.index("\n", 500)
    files = {
        "windows.txt": (TEXT.replace("\n", "\r\n").encode("utf-8-sig"), {}),
        "mac.txt": (unicodedata.normalize("NFD", TEXT).encode(), {}),
        "wide.txt": (TEXT.encode("utf-16"), {"encoding": "utf-16"}),
        "packed.TXT.gz": (gzip.compress(TEXT.encode()), {}),
    }
    for name, (content, keys) in files.items():
        Path(name).write_bytes(content)
        assert load(name, tokenizer=tokenizer, **keys).checksum == expected, name
    Path("a [folder]/b").mkdir(parents=True)
    for name, content in {
        "a.md": TEXT[:half],
        "a.txt": "",
        "b/c": TEXT[half + 1 :],
        ".DS_Store": "\0",
    }.items():
        Path("a [folder]", name).write_text(content, encoding="utf-8")
    assert load("a [folder]", tokenizer=tokenizer).checksum == expected


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        (b"", {}, "is empty"),
        (b"abc", {}, "Lower dataset.context"),
        (b"a" * 99, {}, "one kind of token"),
        ("café".encode("cp1252") * 20, {}, "dataset.encoding=cp1252"),
        ("text".encode("utf-16-le") * 20, {}, "NUL"),
        (b"text " * 20, {"encoding": "utf-9"}, "not an encoding"),
        (b"text " * 20, {"tokenizer": "my tokenizer.json"}, "neither a folder"),
        (b"text " * 20, {"tokenizer": "text.txt"}, "not a tokenizer.json"),
    ],
)
def test_refusals(content, keys, message):
    Path("bad.txt").write_bytes(content)
    with pytest.raises(Refusal, match=message):
        load("bad.txt", **keys)


def test_a_text_is_tokenized_once_until_it_or_its_entry_changes(monkeypatch):
    monkeypatch.setenv("LEARNLAB_CACHE_DIR", "cache")
    written, write = [], store._write
    monkeypatch.setattr(store, "_write", lambda *args: (written.append(1), write(*args)))
    first = load().checksum
    assert (load().checksum, load(context=5).schema.shape, len(written)) == (first, (5,), 1)
    (entry,) = cache_folder().glob("arrays/tokens-*")
    for damaged in (b"\1" + entry.read_bytes()[1:], entry.read_bytes()[:-3], b""):
        entry.unlink()
        entry.write_bytes(damaged)
        assert load().checksum == first
    assert len(written) == 4
    Path("text.txt").write_text(TEXT.replace("to be", "be to"), encoding="utf-8")
    assert load().checksum != first


def test_a_text_beyond_memory_is_refused_unless_it_is_streamed(monkeypatch):
    monkeypatch.setattr(memory, "host_memory_bytes", lambda: 1000)
    with pytest.raises(Refusal, match=r"train\.stream=true"):
        load()
    assert all(isinstance(part, Records) for part in load(stream=True).splits.train)


def test_a_tokenizer_file_gives_the_whole_texts_tokens_though_it_asks_to_truncate(monkeypatch):
    write_tokenizer("whole.json")
    expected = Tokenizer(tokenizer=Path("whole.json").read_text())(TEXT).tolist()
    assert expected.count(257) == TEXT.count(" to")
    write_tokenizer("tokenizer.json", truncation={"max_length": 5, "strategy": "LongestFirst", "stride": 0})
    monkeypatch.setattr(documents, "CHUNK", 64)
    data = load(tokenizer="tokenizer.json", validation=0.0, test=0.0)
    y = data.splits.train.y
    assert y[y != NO_CLASS].tolist() == expected[1:]
    assert tokenizer_of(data).decode(expected) == TEXT


def test_shakespeares_address_and_checksum_are_those_of_tfds(tfds):
    ((url, info),) = tfds.builder_cls("tiny_shakespeare").url_infos.items()
    assert (url, info.checksum, info.size) == (shakespeare.URL, shakespeare.CHECKSUM, 1_115_394)


def test_a_stride_overlaps_the_training_windows_alone():
    plain, strided = load().splits, load(stride=3).splits
    ids = plain.train.y[plain.train.y != NO_CLASS]
    for number, row in enumerate(strided.train.y):
        np.testing.assert_array_equal(row[row != NO_CLASS], ids[3 * number : 3 * number + 7])
    assert 3 * number + 7 >= len(ids) > 3 * number + 4
    np.testing.assert_array_equal(strided.val.y, plain.val.y)
