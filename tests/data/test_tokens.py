"""Token files in each format, the downloads that give them, and what a run on tokens records."""

import csv
import functools
import http.server
import io
import os
import struct
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import LEARNLAB, TINY_MODEL, assert_identical, command, trial_of

import learnlab
from learnlab._system import hardware
from learnlab.data.builtin import fineweb, novels
from learnlab.engine import loader
from learnlab.errors import Refusal
from learnlab.runs.history import append_rows

IDS = (np.random.RandomState(0).zipf(1.3, 6000) % 300).astype(np.uint16)
LINE = f"dataset=tokens dataset.vocabulary=300 {TINY_MODEL}"


def llmc(ids, magic=20240520, version=1, dtype="<u2"):
    return struct.pack("<3i", magic, version, len(ids)).ljust(1024, b"\0") + ids.astype(dtype).tobytes()


def write_megatron(prefix, ids, code, dtype):
    lengths = np.array([1000, len(ids) - 1001, 1], "<i4")
    pointers = (np.cumsum(lengths) - lengths).astype("<i8") * np.dtype(dtype).itemsize
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, code, 3, 4)
    Path(f"{prefix}.idx").write_bytes(
        header + lengths.tobytes() + pointers.tobytes() + np.arange(4, dtype="<i8").tobytes()
    )
    ids.astype(dtype).tofile(f"{prefix}.bin")


@pytest.fixture(autouse=True)
def formats(offline_in_an_empty_folder):
    """The same ids, under each `dataset.path`."""
    for name, dtype in {"u16.bin": "<u2", "u32.bin": "<u4", "i64.bin": "<i8", "olmo.npy": "<u2"}.items():
        IDS.astype(dtype).tofile(name)
    Path("gpt2.bin").write_bytes(llmc(IDS))
    Path("llama.bin").write_bytes(llmc(IDS, 20240801, 7, "<u4"))
    write_megatron("small", IDS, 8, "<u2")
    write_megatron("wide", IDS, 4, "<i4")
    np.save("flat.npy", IDS)
    np.save("rows.npy", IDS.astype(">i8").reshape(60, 100))
    Path("shards [1]").mkdir()
    Path("parts").mkdir()
    for number, part in enumerate(np.split(IDS, [7, 2500])):
        for folder in ("shards [1]", "parts"):
            Path(f"{folder}/train_{number:03d}.bin").write_bytes(llmc(part))
    Path("parts/meta.pkl").write_bytes(b"not tokens")
    names = "u16.bin u32.bin i64.bin olmo.npy gpt2.bin llama.bin small small.idx wide.bin flat.npy rows.npy"
    return [*names.split(), "parts", "parts/*"]


def test_every_format_gives_the_same_windows(formats):
    for path in formats:
        problem = trial_of(f"{LINE} dataset.path={path}").problem
        for split, (first, end) in {"train": (1, 5415), "val": (5415, 5700), "test": (5700, 6000)}.items():
            x, y = problem.read(split, np.arange(problem.sizes[split]))
            np.testing.assert_array_equal(y[y >= 0], IDS[first:end], err_msg=path)
            np.testing.assert_array_equal(x[y >= 0], IDS[first - 1 : end - 1], err_msg=path)


@pytest.mark.long
def test_every_format_trains_to_the_same_bits_and_resumes_exactly(train, formats):
    expected = train(f"{LINE} dataset.path=u16.bin train.steps=30")
    for path in formats[1:]:
        run = train(f"{LINE} dataset.path={path} train.steps=30")
        assert_identical(run, expected)
        assert run.record["environment"]["data_checksum"] == expected.record["environment"]["data_checksum"]
    halted = train(f"{LINE} dataset.path=parts train.tokens=3000")
    assert halted.record["step"] == 12
    assert_identical(learnlab.resume(halted.path, tokens=30 * 256, quiet=True), expected)
    resident = train(f"{LINE} dataset.path=parts train.steps=30 train.stream=false")
    assert resident.results == pytest.approx(expected.results, rel=1e-5)
    words = ["train", *LINE.split(), "dataset.path=shards [1]", "train.steps=30", "hydra.run.dir=odd"]
    assert command(words).returncode == 0
    assert_identical(learnlab.load("odd"), expected)


@pytest.mark.parametrize(
    ("path", "named"),
    [
        *((name, name) for name in ("u16.bin", "u32.bin", "gpt2.bin", "flat.npy")),
        ("small", "small.bin"),
        ("small", "small.idx"),
        ("parts", "parts/train_001.bin"),
    ],
)
def test_a_truncated_shard_is_refused_by_name(path, named):
    os.truncate(named, Path(named).stat().st_size - (1 if path == "u16.bin" else 2))
    with pytest.raises(Refusal, match=f"{named} is truncated"):
        trial_of(f"{LINE} dataset.path={path}")


def test_what_is_no_token_file_is_refused():
    Path("text.bin").write_text("To be, or not to be, that is the question.\n" * 100)
    np.save("real.npy", IDS.astype(float))
    np.save("negative.npy", IDS.astype(int) - 1)
    np.save("pickled.npy", np.array([IDS, IDS[1:]], object))
    Path("empty.bin").touch()
    for path, message in {
        "text.bin": "holds text",
        "real.npy": "float64",
        "negative.npy": "has the id -1",
        "pickled.npy": "values of object",
        "empty.bin": "is empty",
        "absent*.bin": "names no token file",
        "u32.bin dataset.vocabulary=200": r"u32\.bin, read as uint32, has the id 2\d\d at token",
    }.items():
        with pytest.raises(Refusal, match=message):
            trial_of(f"{LINE} dataset.path={path}")


def test_an_id_outside_the_vocabulary_is_refused_by_its_place():
    np.where(np.arange(60_000) == 40_001, 300, np.tile(IDS, 10)).astype("<u2").tofile("late.bin")
    result = command(f"train {LINE} dataset.path=late.bin train.eval_examples=2 hydra.run.dir=run")
    assert (
        result.returncode == 2 and "late.bin, read as uint16, has the id 300 at token 40,001" in result.stderr
    )


def test_names_mark_splits_and_held_out_windows_are_spread():
    Path("nano").mkdir()
    IDS.tofile("nano/train.bin")
    IDS[::-1].tofile("nano/val.bin")
    problem = trial_of(f"{LINE} dataset.path=nano dataset.test=0 dataset.eval_windows=5").problem
    assert problem.sizes == {"train": 375, "val": 5}
    np.testing.assert_array_equal(problem.read("val", np.arange(5))[0][:, 0], IDS[::-1][::1200])


def test_a_resident_token_takes_two_bytes():
    trial = trial_of(f"{LINE} dataset.path=u32.bin train.stream=false dataset.stride=1")
    assert sum(array.nbytes for array in trial.arrays()) < 2 * len(IDS) + 200


@pytest.mark.parametrize("size", [5, 16, 1000, 4097])
def test_a_lazy_shuffle_is_a_permutation_without_order(size):
    first, second = (loader.LazyShuffle(np.random.RandomState(seed), size, 1) for seed in (0, 1))
    rows = first[0:size].ravel()
    assert sorted(rows) == list(range(size)) and (first[2:5].ravel() == rows[2:5]).all()
    for other in (np.arange(size), second[0:size].ravel(), np.roll(rows, 1)) if size >= 1000 else ():
        assert abs(np.corrcoef(rows, other)[0, 1]) < 4 / size**0.5


@pytest.mark.long
def test_a_2_gb_shard_trains_in_little_memory():
    with Path("huge.bin").open("wb") as file:  # sparse
        file.write(IDS.tobytes())
        file.seek(2 * 10**9)
        file.write(IDS[::-1].tobytes())
    words = [
        *LEARNLAB,
        "train",
        *LINE.split(),
        "dataset.path=huge.bin",
        "dataset.find_copies=false",
        "train.steps=20",
    ]
    watcher = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    watcher += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    result = subprocess.run(
        [sys.executable, "-c", watcher, *words], capture_output=True, text=True, timeout=300
    )
    assert result.returncode == 0 and int(result.stdout.split()[-1]) < 1_200_000, result.stderr


def test_a_run_records_its_size_and_speed(monkeypatch):
    monkeypatch.setattr(hardware, "peak_flops", lambda kind: 1e12)
    result = command(
        f"train {LINE} dataset.path=u16.bin train.tokens=1e4 train.eval_every=20 hydra.run.dir=run"
    )
    run = learnlab.load("run")
    record, matrices = run.record, 4 * 16 * 16 + 3 * 16 * 32 + 16 * 300
    assert "tokens/s" in result.stderr and "MFU" in result.stdout
    assert run.metrics["tokens"].tolist() == [0, 5120, 10240] and record["tokens"] == 10240
    assert record["parameters"] == matrices + 16 * 300 + 3 * 16
    assert record["flops"] == 10240 * (6 * matrices + 12 * 16 * 16)
    assert record["tokens_per_second"] == pytest.approx(10240 / record["seconds"]["train"])
    assert record["mfu"] == pytest.approx(record["flops"] / record["seconds"]["train"] / 1e12)
    assert learnlab.resume("run", steps=41, quiet=True).record["started"] == record["started"]
    with pytest.raises(Refusal, match="needs a language model"):
        trial_of("train.tokens=1000")


@pytest.mark.parametrize(
    ("kind", "peak"),
    [
        ("NVIDIA H100 80GB HBM3", 989),
        ("NVIDIA H100 PCIe", 756),
        ("NVIDIA A100-SXM4-40GB", 312),
        ("NVIDIA L40", 0),
    ],
)
def test_peak_flops(kind, peak):
    assert (hardware.peak_flops(kind) or 0) == peak * 1e12


def test_metrics_that_an_earlier_release_began_keep_their_columns():
    Path("metrics.csv").write_text("step,loss\n0,1.5\n")
    append_rows(Path("metrics.csv"), [{"step": 1, "tokens": 64, "loss": 0.5}])
    assert list(csv.reader(Path("metrics.csv").read_text().splitlines()))[2] == ["1", "0.5"]


class Flaky(http.server.SimpleHTTPRequestHandler):
    """Serves ranges, and cuts every answer off after 70,000 bytes."""

    def do_GET(self):
        if not (path := Path(self.translate_path(self.path))).is_file():
            return self.send_error(404)
        first = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.starts.append(first)
        content = path.read_bytes()[first:]
        self.send_response(206 if first else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: 0 if first >= self.server.dead_from else 70_000])


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("LEARNLAB_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("LEARNLAB_DATA_DIR", str(tmp_path / "data"))
    Path("site").mkdir()
    handler = functools.partial(Flaky, directory=tmp_path / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.starts, server.dead_from, server.url = [], 10**9, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_fineweb_is_downloaded_in_parts_and_once(site, monkeypatch):
    monkeypatch.setattr(fineweb, "HELD_OUT_TOKENS", 160)
    long = np.tile(IDS, 20)
    for name, ids in {"val_000000": IDS[::-1], "train_000001": long, "train_000002": IDS}.items():
        Path(f"site/fineweb_{name}.bin").write_bytes(llmc(ids))
    line, site.dead_from = f"dataset=fineweb dataset.source={site.url} {TINY_MODEL} dataset.shards=2", 100_000
    with pytest.raises(Refusal, match="Could not download fineweb"):
        trial_of(line)
    site.starts, site.dead_from = [], 10**9
    problem = trial_of(line).problem
    assert site.starts[0] >= 100_000  # it went on from where the first command stopped
    assert problem.sizes == {"train": 7875, "val": 10, "test": 10}
    y = problem.read("train", np.arange(7875))[1]
    np.testing.assert_array_equal(y[y >= 0], np.concatenate([long, IDS])[1:])
    np.testing.assert_array_equal(problem.read("val", np.arange(10))[1].ravel(), IDS[::-1][1:161])
    site.starts = []
    trial_of(line)
    assert not site.starts
    Path("site/fineweb_train_000003.bin").write_text("<html>Sign in to this network</html>")
    with pytest.raises(Refusal, match=r"not a shard in llm\.c's format"):
        trial_of(f"{line} dataset.shards=3")


@pytest.fixture
def real_novels():
    if not (folder := Path(os.environ.get("LEARNLAB_DATA_DIR", "."), "english_novels")).is_dir():
        pytest.skip("LEARNLAB_DATA_DIR does not hold english_novels/")
    return sorted(folder.glob("*.txt"))


@pytest.mark.long
def test_the_novels_are_downloaded_checked_and_split_by_author(real_novels, site, monkeypatch):
    def serve(paths):
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for path in paths:  # as a checkout with other line ends has them
                archive.writestr(f"novels-143e/corpus/{path.name}", path.read_bytes().replace(b"\r\n", b"\n"))
        Path("site/source.zip").write_bytes(content.getvalue())

    monkeypatch.setattr(Flaky, "do_GET", http.server.SimpleHTTPRequestHandler.do_GET)
    monkeypatch.setattr(novels, "URL", f"{site.url}/source.zip")
    dataset = novels.EnglishNovels(context=64, tokenizer="bytes")
    serve(real_novels[:2])
    with pytest.raises(Refusal, match="another checksum"):
        dataset.text()
    serve(real_novels)
    text = dataset.text()
    authors = [{path.name.split("_")[0] for path in split} for split in text[:3]]
    assert list(map(len, text[:3])) == [88, 6, 6] and len(set.union(*authors)) == sum(map(len, authors))
    Path("site/source.zip").unlink()
    downloaded = dataset.load(stream=True).checksum
    monkeypatch.setenv("LEARNLAB_DATA_DIR", str(real_novels[0].parents[1]))
    assert dataset.load(stream=True).checksum == downloaded
