"""A corpus as it is published: documents, splits in files, and tokenizers that may not suit it."""

import bz2
import gzip
import json
import math
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pytest
from omegaconf import OmegaConf
from support import TINY_MODEL, command, write_tokenizer, write_words

import learnlab
from learnlab.api.sweep import score
from learnlab.data.tokens.corpus import Corpus
from learnlab.data.tokens.tokenizers import Tokenizer
from learnlab.errors import Refusal
from learnlab.runs.folder import RunFolder

DOCUMENTS = [f'Café {number}\nsaid "{"to be " * (number % 4)}" 🙂\u2028.' for number in range(40)]
LINES = "".join(json.dumps({"id": 7, "text": text}, ensure_ascii=False) + "\n" for text in DOCUMENTS)
END = "<|endoftext|>"
TRAIN = f"dataset=corpus {TINY_MODEL} train.steps=60 optimizer.lr=0.01"


def load(path, **keys):
    keys = {"context": 4, "tokenizer": "auto", "validation": 0.1, "test": 0.1} | keys
    return Corpus(path=str(path), **keys).load()


def texts(data):
    """Of each split. The first token of all is no target."""
    tokenizer = Tokenizer(**{key: value for key, value in data.encoding.items() if key != "kind"})
    ids = [[] if split is None else split.y[split.y >= 0].tolist() for split in data.splits[:3]]
    return [tokenizer.decode(own) for own in ([data.splits.train.x[0, 0], *ids[0]], *ids[1:])]


def write(files, root="folder"):
    for name, content in files.items():
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        Path(root, name).write_bytes(content if isinstance(content, bytes) else content.encode())


def zstd(text):
    return pyarrow.compress(text.encode(), "zstd", asbytes=True)


def word_tokenizer(words, unknown=("[UNK]",), **more):
    vocabulary = {word: number for number, word in enumerate([*unknown, *sorted(set(words))])}
    model = {"type": "WordLevel", "unk_token": "[UNK]", "vocab": vocabulary}
    parts = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": model}
    Path("words.json").write_text(json.dumps(parts | more))


@pytest.mark.parametrize("tokenizer", ["characters", "bytes", "tokenizer.json"])
def test_documents_give_their_text_and_an_end_token_however_they_are_saved(tokenizer):
    write_tokenizer("tokenizer.json")
    half, records = LINES.index("\n", 900) + 1, [{"text": text} for text in DOCUMENTS]
    files = {
        "a.jsonl": LINES,
        "windows.NDJSON": ("\n" + LINES).replace("\n", "\r\n").encode("utf-8-sig"),
        "escaped.jsonl.bz2": bz2.compress("\n".join(map(json.dumps, [*records, {"text": None}])).encode()),
        "c4.json.gz": gzip.compress(LINES.encode()),
        "frames.jsonl.zst": zstd(LINES[:half]) + zstd(LINES[half:]),
        "list.json": json.dumps(records, indent=2),
        "misnamed.txt": LINES,
        "a.parquet": pd.DataFrame(records).to_parquet(compression="zstd", row_group_size=7),
        "b.parquet.gz": gzip.compress(pd.DataFrame(records).astype("category").to_parquet()),
    }
    write(files)
    found = [load(f"folder/{name}", tokenizer=tokenizer) for name in files]
    assert len({data.checksum for data in found}) == 1
    whole = "".join(texts(load("folder/a.jsonl", tokenizer=tokenizer, validation=0.0, test=0.0)))
    assert whole == "".join(texts(found[0])) == END.join([*DOCUMENTS, ""])
    usual = {"characters": len(set("".join(DOCUMENTS))), "bytes": 256, "tokenizer.json": 260}[tokenizer]
    assert (found[0].schema.outputs, found[0].encoding["end_of_document"]) == (usual + 1, usual)


def test_a_tokenizers_own_end_token_is_used():
    write({"a.jsonl": "".join(f'{{"body": "to{" be" * count}"}}\n' for count in range(1, 9))})
    word_tokenizer(["to", "be", "</s>"])
    data = load("folder", field="body", tokenizer="words.json")
    assert (data.schema.outputs, data.splits.train.y[0].tolist()) == (4, [2, 1, 3, 2])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", '{"text": "a"}\n{"content": "b"}', r"line 2, has no field 'text'.*it has 'content'"),
        ("a.jsonl", LINES[:-9], "line 40, is not JSON"),
        ("a.jsonl", '{"text": ["a"]}', "type list"),
        ("a.jsonl", '{"text": ""}', "is empty"),
        ("a.jsonl.zst", zstd(LINES)[:-9], "cannot be read"),
        ("a.parquet", pd.DataFrame({"body": ["a"]}).to_parquet(), "it has 'body'"),
        ("a.parquet", pd.DataFrame({"text": ["a"]}).to_parquet()[:-9], "cannot be read as Parquet"),
        ("a.csv", "text,label\na,b\n", "is a table"),
    ],
    ids=range(8),
)
def test_bad_documents_are_refused_by_name(name, content, message):
    write({name: content})
    with pytest.raises(Refusal, match=message) as refusal:
        load("folder")
    assert name in str(refusal.value)


@pytest.mark.parametrize(
    "names",
    [
        ("train.txt", "valid.txt", "test.txt"),
        ("wiki.train.raw", "wiki.valid.raw", "wiki.test.raw"),
        (
            "data/train-00000-of-00001.txt",
            "data/validation-00000-of-00001.txt",
            "data/test-00000-of-00001.txt",
        ),
        ("Train/z.txt", "Dev/y.txt", "Test/x.txt"),
        ("novel.txt", "novel_val.txt", "test.txt"),
        ("ptb.train", "ptb.dev", "ptb.test"),
    ],
)
def test_the_usual_names_are_the_splits(names):
    parts = ["training text\n" * 3, "validation\n", "held out\n"]
    write(dict(zip(names, parts, strict=True)) | {"README.md": "About"})
    assert texts(load("folder")) == parts


def test_paths_give_splits_and_a_share_makes_up_the_other():
    write({"a.txt": "a" * 18 + "zz", "b.txt": "bbb", "the_acid_test.txt": ""})
    assert texts(load("folder", val_path="folder/b.txt")) == ["a" * 18, "bbb", "zz"]
    assert texts(load("folder", test_path="folder/b.txt")) == ["a" * 18, "zz", "bbb"]
    with pytest.raises(Refusal, match="share a file"):
        load("folder", val_path="folder/b.txt", test_path="folder/b.txt")
    with pytest.raises(Refusal, match="none is left to train on"):
        load("folder/a.txt", val_path="folder/a.txt")


def test_a_title_is_no_split_and_a_doubtful_folder_is_refused():
    write({"emma.txt": "a" * 9 + "\n", "the_acid_test.txt": "b" * 9 + "\n", "the_last_train.txt": "c" * 10})
    assert texts(load("folder")) == ["a" * 9 + "\n" + "b" * 9 + "\n" + "c" * 4, "ccc", "ccc"]
    write({"train.txt": "a", "test.txt": "b", "all.txt": "ab"}, "doubtful")
    with pytest.raises(Refusal, match=r"may hold any of them: 'all\.txt'"):
        load("doubtful")


def test_every_tokenizer_holds_out_the_same_text():
    Path("mixed.txt").write_text("to be " * 100 + "αβγ δε " * 100, encoding="utf-8")
    write_tokenizer("tokenizer.json")
    found = [load("mixed.txt", tokenizer=name) for name in ("characters", "bytes", "tokenizer.json")]
    lengths = np.array([[len(text.encode()) for text in texts(data)] for data in found])
    assert np.abs(lengths - [1458, 162, 180]).max() <= 6  # the rest of a word
    for data, own in zip(found, lengths, strict=True):
        assert data.text.bytes_per_token["val"] == pytest.approx(own[1] / (data.splits.val.y >= 0).sum())


def test_a_tokenizer_that_loses_much_is_refused_with_the_share():
    Path("a.txt").write_text("to be or knot " * 50)
    word_tokenizer(["to", "be", "or"])
    with pytest.raises(Refusal, match=r"loses 2[89]% of the training.*tokenizer=bytes"):  # 4 in 14
        load("a.txt", tokenizer="words.json")
    word_tokenizer(["to", "be", "or"], unknown=())
    with pytest.raises(Refusal, match="cannot tokenize this text"):
        load("a.txt", tokenizer="words.json")
    letters = {"type": "BPE", "vocab": {letter: n for n, letter in enumerate("tobe ")}, "merges": []}
    word_tokenizer([], model=letters, pre_tokenizer=None)  # it has no unknown token, and drops the rest
    Path("a.txt").write_text("to be " * 190 + "πως ζω " * 5, encoding="utf-8")
    with pytest.raises(Refusal, match=r"loses 2[67]% of the test text"):  # 25 of 95 characters
        load("a.txt", tokenizer="words.json")


def test_normalizing_and_a_rare_unknown_word_are_no_loss():
    Path("a.txt").write_text(("TO Bé [UNK]\n" * 9 + "to x\n") * 20, encoding="utf-8")
    normalizer = {
        "type": "Sequence",
        "normalizers": [{"type": n} for n in ("NFD", "StripAccents", "Lowercase")],
    }
    word_tokenizer(["to", "be"], normalizer=normalizer)
    assert load("a.txt", tokenizer="words.json").schema.outputs == 3
    write_tokenizer("no_decoder.json", decoder=None)
    assert "".join(texts(load("a.txt", tokenizer="no_decoder.json"))) == Path("a.txt").read_text("utf-8")


SQUEEZING = {"type": "Replace", "pattern": {"Regex": " +"}, "content": " "}


def write_indented():
    rng = np.random.RandomState(0)
    Path("a.txt").write_text(
        "".join(" " * rng.randint(20) + "".join(rng.choice(list("aAbB"), 5)) for _ in range(600))
    )
    write_tokenizer("squeezing.json", normalizer=SQUEEZING)
    write_tokenizer("lowering.json", normalizer={"type": "Lowercase"})


def test_a_tokenizer_that_alters_the_text_has_no_bits_per_byte(caplog):
    write_indented()
    write_tokenizer("exact.json", normalizer={"type": "NFKC"})
    assert load("a.txt", tokenizer="exact.json").text.bytes_per_token and not caplog.text
    for name in ("squeezing.json", "lowering.json"):
        assert not load("a.txt", tokenizer=name).text.bytes_per_token and f"{name} alters" in caplog.text


@pytest.mark.long
def test_a_tokenizer_that_alters_the_text_never_wins():
    write_indented()
    line = f"{TRAIN} dataset.path=a.txt dataset.tokenizer="
    result = command(f"train -m {line}bytes,lowering.json hydra.run.dir=s")
    exact, lowering = (learnlab.load(f"s/{trial}").results for trial in (0, 1))
    assert lowering["val_loss"] < exact["val_loss"] and "val_bits_per_byte" not in lowering
    assert "Best trial by val_bits_per_byte: 0" in result.stdout and "not ranked" in result.stdout
    sweeper = OmegaConf.create({"hydra": {"sweeper": {}, "overrides": {"task": ["dataset.tokenizer=a,b"]}}})
    assert [score(RunFolder(Path(f"s/{n}")), sweeper) for n in (0, 1)] == [
        exact["val_bits_per_byte"],
        math.inf,
    ]
    result = command(f"train -m {line}squeezing.json,lowering.json hydra.run.dir=none")
    assert "Best trial" not in result.stdout and "not ranked" in result.stdout
    assert (
        command("report run=none").returncode == 0
        and "The best of" not in Path("none/report.html").read_text()
    )
    methods = {name: [f"dataset.tokenizer={name}"] for name in ("bytes", "lowering.json")}
    Path("plan.yaml").write_text(json.dumps({"methods": methods}))
    with pytest.raises(Refusal, match="give it back unaltered"):
        learnlab.compare([*f"{line}bytes".split(), "plan=plan.yaml", "budget=1", "seeds=2"], quiet=True)


def test_bpe_dropout_is_off():
    Path("a.txt").write_text("to be at " * 200)
    write_tokenizer("plain.json")
    model = json.loads(Path("plain.json").read_text())["model"]
    write_tokenizer("dropout.json", model=model | {"dropout": 0.5})
    plain, dropped = (load("a.txt", tokenizer=name).splits.train.y for name in ("plain.json", "dropout.json"))
    np.testing.assert_array_equal(plain, dropped)


@pytest.mark.long
def test_tokenizers_are_ranked_by_bits_per_byte_everywhere():
    Path("a.txt").write_text(text := write_words("a.txt").replace(".\n", " . ").strip())
    word_tokenizer(text.split())
    line = f"{TRAIN} dataset.path=a.txt"
    result = command(f"train -m {line} dataset.tokenizer=characters,words.json hydra.run.dir=s")
    characters, words = (learnlab.load(f"s/{trial}").results for trial in (0, 1))
    assert characters["val_loss"] < words["val_loss"]
    assert characters["val_bits_per_byte"] == pytest.approx(characters["val_loss"] / math.log(2))
    held_out = text[round(0.95 * len(text)) :]
    bits = words["test_loss"] / math.log(2) * len(held_out.split())
    assert words["test_bits_per_byte"] == pytest.approx(bits / len(held_out), rel=0.01)
    assert "Best trial by val_bits_per_byte: 1" in result.stdout
    assert command("report run=s").returncode == 0
    assert pd.read_csv("s/report/trials.csv")["trial"].tolist() == [1, 0]

    methods = {name: [f"dataset.tokenizer={name}"] for name in ("characters", "words.json")}
    Path("plan.yaml").write_text(json.dumps({"methods": methods}))
    table = learnlab.compare([*line.split(), "plan=plan.yaml", "budget=1", "seeds=2"], quiet=True)
    assert (table["method"][0], table["metric"][0]) == ("words.json", "test_bits_per_byte")


@pytest.mark.long
def test_what_learnlab_writes_is_no_part_of_a_corpus():
    write_words("a.txt")
    line = f"train {TRAIN} train.steps=2 dataset.path=."
    for words in (line, f"{line} -m seed=0,1", f"{line} hydra.run.dir=named", "report run=.", line):
        assert command(words, LEARNLAB_CACHE_DIR="cache").returncode == 0
    records = [json.loads(path.read_text()) for path in Path().rglob("run.json")]
    assert len(records) == 5 and len({record["environment"]["data_checksum"] for record in records}) == 1


@pytest.mark.long
def test_a_run_that_starts_from_another_takes_its_tokenizer(train):
    text = write_words("a.txt")
    first = train(f"{TRAIN} dataset.path=a.txt")
    Path("fewer.txt").write_text(text.replace("a", "").replace("b", ""))
    Path("more.txt").write_text(text + "Z")
    Path("documents.jsonl").write_text("\n".join(json.dumps({"text": line}) for line in text.splitlines()))
    line = f"{TRAIN} train.init_from={first.path}"
    assert train(f"{line} dataset.path=fewer.txt").encoding == first.encoding
    again = train(f"{line} dataset.path=documents.jsonl")  # a line end stands for the token that it lacks
    assert again.metrics["val_loss"][0] == pytest.approx(first.results["val_loss"])
    with pytest.raises(Refusal, match=r"'Z' is not in the text.*tokenizer=bytes"):
        train(f"{line} dataset.path=more.txt")


@pytest.mark.long
def test_a_run_of_version_0_1_goes_on_reading_its_files_as_it_did(tmp_path):
    """The release wrote this folder: it read the JSON raw, and trained on test.txt. Never make it again."""
    shutil.copytree(Path(__file__).parents[1] / "runs/format_1_text", tmp_path, dirs_exist_ok=True)
    before = learnlab.load("run")
    after = learnlab.resume("run", steps=8, quiet=True)
    assert after.record["environment"]["data_checksum"] == before.record["environment"]["data_checksum"]
    assert after.results == pytest.approx(json.loads(Path("longer.json").read_text()), rel=1e-4)
    assert "{" in after.encoding.alphabet
