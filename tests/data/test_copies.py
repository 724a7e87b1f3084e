"""Copies of images, documents and tokens never flatter a score, and an edit to a streamed file is seen."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from hydra.types import RunMode
from PIL import Image
from support import TINY_MODEL, TUTORIAL

import learnlab
from learnlab.config.arguments import parse_arguments
from learnlab.config.composition import run_spec
from learnlab.data.dataset import Dataset, Split, Stored
from learnlab.data.files import image_folder
from learnlab.data.files.image_folder import ImageFolder
from learnlab.data.files.npz import Npz
from learnlab.data.tokens import shards
from learnlab.data.tokens.corpus import Corpus
from learnlab.data.tokens.pretokenized import Tokens
from learnlab.errors import Refusal

RNG = np.random.RandomState(0)
IMAGES, LABELS = RNG.randint(256, size=(200, 8, 8), dtype=np.uint8), RNG.permutation(200) % 2
DOCUMENTS = [np.append(RNG.randint(2, 64, RNG.randint(40, 90)), 1) for _ in range(60)]
ORDER = np.append(np.arange(60), RNG.randint(60, size=180))  # each once, and then copies
TEXTS = ["".join(chr(48 + number) for number in ids) for ids in DOCUMENTS]


def write_images(root, numbers, suffixes=("png",)):
    for number in numbers:
        Path(root, str(LABELS[number])).mkdir(parents=True, exist_ok=True)
        for copy, suffix in enumerate(suffixes):
            Image.fromarray(IMAGES[number]).save(f"{root}/{LABELS[number]}/{copy}_{number}.{suffix}")


def shared_inputs(data):
    xs = [own.x.read(np.arange(len(own.y))) if hasattr(own.x, "read") else own.x for own in data.splits[:3]]
    train, val, test = ({row.tobytes() for row in x} for x in xs)
    return len(train & (val | test)) + len(val & test)


def corpus(path, **keys):
    return Corpus(path=path, context=8, tokenizer="bytes", validation=0.1, test=0.1, **keys).load()


def tokens(path, **keys):
    return Tokens(path=path, vocabulary=64, context=8, validation=0.1, test=0.1, **keys).load(stream=True)


def write_lines(name, numbers):
    Path(name).write_text(
        "".join(json.dumps({"id": n, "text": TEXTS[own]}) + "\n" for n, own in enumerate(numbers))
    )


@pytest.mark.parametrize(("stream", "suffixes"), [(False, ("png", "bmp", "tif")), (True, ("png",) * 3)])
def test_copied_images_stay_in_one_split(stream, suffixes):
    write_images("images", range(40), suffixes)
    assert shared_inputs(ImageFolder(path="images").load(stream)) == 0
    assert shared_inputs(ImageFolder(path="images", find_copies=False).load(stream)) > 10


def test_streaming_splits_copies_alike():
    write_images("images", range(40), ("png",) * 3)
    resident, streamed = (ImageFolder(path="images").load(stream).splits.test for stream in (False, True))
    np.testing.assert_array_equal(resident.x, streamed.x.read(np.arange(len(streamed.y))))


@pytest.mark.long
def test_copied_images_with_random_labels_score_at_chance(train):
    write_images("images", range(200), ("png",) * 5)
    results = train("dataset=image_folder dataset.path=images optimizer=adam optimizer.lr=0.01").results
    assert results["train_accuracy"] == 1 and abs(results["test_accuracy"] - 0.5) < 0.24  # 3 sd, of 40 images


@pytest.mark.parametrize("has_positions", [False, True])
def test_copies_in_a_dataset_of_ones_own_stay_in_one_split(has_positions):
    class Own(Dataset):
        def read(self):
            x = IMAGES[ORDER, 0].astype(int)
            return Stored(Split(x, x % 2 if has_positions else LABELS[ORDER]), vocabulary=256)

    assert shared_inputs(Own(find_copies=True).load()) == 0 < shared_inputs(Own().load())


def test_a_command_looks_for_copies_in_a_dataset_of_ones_own():
    arguments = parse_arguments(["dataset=repeats", "--config-dir", str(TUTORIAL)])
    config = arguments.loader().load_configuration("train", arguments.overrides, RunMode.RUN)
    assert run_spec(config).config["dataset"]["find_copies"] is True


@pytest.mark.parametrize("form", ["documents", "files"])
def test_a_corpus_with_copies_is_the_corpus_without_them(form, caplog):
    for name, numbers in {"once": range(60), "copied": ORDER}.items():
        Path(name).mkdir()
        if form == "documents":
            write_lines(f"{name}/a.jsonl", numbers)
        for place, number in enumerate(numbers) if form == "files" else ():
            text = TEXTS[number].replace("A", "\r\n" if place >= 60 else "\n")
            Path(f"{name}/{place:03d}.txt").write_bytes(text.encode())
    assert (
        corpus("copied").checksum == corpus("once").checksum != corpus("copied", find_copies=False).checksum
    )
    assert "Leaving out 180 documents" in caplog.text


def write_tokens(name, form, numbers):
    documents = [DOCUMENTS[number] for number in numbers]
    Path(name).mkdir()
    if form == "rows":
        np.save(f"{name}/a.npy", [np.pad(ids, (0, 96 - len(ids))) for ids in documents])
    elif form == "shards":
        for place, ids in enumerate(documents):
            np.save(f"{name}/{place:03d}.npy", ids)
    else:
        np.concatenate(documents).astype("<u2").tofile(f"{name}/a.bin")
    if form == "megatron":
        lengths = np.array(list(map(len, documents)), "<i4")
        header = shards._MEGATRON_HEADER.pack(b"MMIDIDX\0\0", 1, 8, len(lengths), len(lengths) + 1)
        tables = (
            lengths,
            2 * (np.cumsum(lengths, dtype="<i8") - lengths),
            np.arange(len(lengths) + 1, dtype="<i8"),
        )
        Path(f"{name}/a.idx").write_bytes(header + b"".join(own.tobytes() for own in tables))


@pytest.mark.parametrize("form", ["rows", "shards", "megatron", "flat"])
def test_token_files_with_copies_are_those_without_them(form):
    write_tokens("once", "flat", range(60))
    write_tokens("copied", form, ORDER)
    keys = {"end_of_document": 1} if form == "flat" else {}
    assert tokens("copied", **keys).checksum == tokens("once").checksum


def test_copies_in_a_flat_file_are_refused_until_its_documents_are_known():
    write_tokens("copied", "flat", ORDER)
    with pytest.raises(Refusal, match=r"passages are copies.*dataset\.end_of_document"):
        tokens("copied")
    assert tokens("copied", find_copies=False).splits.test


def test_the_overlap_of_given_splits_is_reported_each_time(caplog):
    for split, numbers in {"a": range(40), "b": range(35, 55), "c": range(40, 60)}.items():
        write_images(f"images_{split}", numbers)
        write_lines(f"{split}.jsonl", numbers)
        write_tokens(f"tokens_{split}", "flat", numbers)
        np.savez(f"{split}.npz", x=IMAGES[numbers, 0].astype(float), y=LABELS[numbers])
    for load, expected in {
        lambda name: ImageFolder(path="images_a", test_path=f"images_{name}").load(): "5 of 20 inputs",
        lambda name: ImageFolder(path="images_a", test_path=f"images_{name}").load(True): "5 of 20 inputs",
        lambda name: Npz(path="a.npz", test_path=f"{name}.npz", validation=0).load(): "5 of 20 inputs",
        lambda name: corpus("a.jsonl", test_path=f"{name}.jsonl"): "5 of 20 documents",
        lambda name: tokens("tokens_a", test_path=f"tokens_{name}"): "sampled passages",
    }.items():
        for name in "bbc":
            caplog.clear()
            load(name)
            assert ("test split overlaps" in caplog.text) == (expected in caplog.text) == (name == "b")


def edit_in_place(path, place):
    """The file keeps its name and size."""
    content, before = bytearray(Path(path).read_bytes()), Path(path).stat().st_mtime_ns
    content[place] ^= 1
    Path(path).write_bytes(content)
    os.utime(path, ns=(before + 10**9,) * 2)


def test_a_large_token_file_is_hashed_whole_and_once(monkeypatch):
    for name, value in {"MOST_CHECKED": 100, "_SAMPLES": 2, "_SAMPLE_TOKENS": 8, "BLOCK_TOKENS": 500}.items():
        monkeypatch.setattr(shards, name, value)
    write_tokens("ids", "flat", range(60))
    whole, sampled = (tokens("ids", hash_content=own).checksum for own in (True, False))
    with monkeypatch.context() as patch:
        patch.setattr(shards.TokenFiles, "blocks", None)
        assert tokens("ids").checksum == whole
    edit_in_place("ids/a.bin", 1000)
    assert tokens("ids").checksum != whole and tokens("ids", hash_content=False).checksum == sampled


def test_streamed_images_are_hashed_whole_and_once(monkeypatch):
    write_images("images", range(20), ("bmp",))
    before = ImageFolder(path="images").load(True).checksum
    with monkeypatch.context() as patch:
        patch.setattr(image_folder, "digest", None)
        assert ImageFolder(path="images").load(True).checksum == before
    edit_in_place(next(Path("images/0").iterdir()), -1)
    assert ImageFolder(path="images").load(True).checksum != before


@pytest.mark.long
def test_resume_sees_an_edit_to_a_token_file(train, monkeypatch):
    monkeypatch.setattr(shards, "MOST_CHECKED", 0)
    monkeypatch.setattr(shards, "_SAMPLE_TOKENS", 1)
    write_tokens("ids", "flat", range(60))
    run = train(f"dataset=tokens dataset.vocabulary=64 dataset.path=ids {TINY_MODEL} train.steps=2")
    edit_in_place("ids/a.bin", 2)
    with pytest.raises(Refusal, match="other data"):
        learnlab.resume(run.path, steps=4, quiet=True)
