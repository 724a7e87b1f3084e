"""Official files, as small stand-ins in the real formats, served from loopback."""

import functools
import gzip
import hashlib
import http.server
import io
import socket
import struct
import sys
import tarfile
import threading

import numpy as np
import pytest
from requests.adapters import Retry
from support import contents

from learnlab._system.cache import entries
from learnlab.data.builtin import download
from learnlab.data.builtin.cifar import Cifar10, Cifar100
from learnlab.data.builtin.mnist import FashionMnist, Mnist
from learnlab.data.builtin.tfds import import_tfds
from learnlab.errors import Refusal

RNG = np.random.default_rng(0)
IMAGES, LABELS = RNG.integers(0, 256, (30, 28, 28, 1), np.uint8), np.arange(30, dtype=np.uint8) % 10
CONTENT = {
    f"{prefix}-{kind}": header + array[part].tobytes()
    for prefix, part, count in (("train", slice(20), 20), ("t10k", slice(20, 30), 10))
    for kind, header, array in (
        ("images-idx3-ubyte.gz", struct.pack(">4i", 2051, count, 28, 28), IMAGES),
        ("labels-idx1-ubyte.gz", struct.pack(">2i", 2049, count), LABELS),
    )
}
FILES = {name: gzip.compress(content, mtime=0) for name, content in CONTENT.items()}


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)


@pytest.fixture(autouse=True)
def folders(monkeypatch, tmp_path):
    monkeypatch.setenv("LEARNLAB_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("LEARNLAB_DATA_DIR", str(tmp_path / "data"))


@pytest.fixture
def hosted_at(monkeypatch):
    def host(port):
        make = import_tfds().core.download.checksums.UrlInfo
        infos = {
            f"http://127.0.0.1:{port}/{name}": make(
                size=len(content), checksum=sha256(content), filename=name
            )
            for name, content in FILES.items()
        }
        monkeypatch.setattr(Mnist, "url_infos", lambda self: infos)
        monkeypatch.setattr(Mnist, "files", {name: sha256(content) for name, content in CONTENT.items()})

    return host


@pytest.fixture
def site(tmp_path, hosted_at):
    folder = tmp_path / "site"
    folder.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        hosted_at(server.server_port)
        yield folder
        server.shutdown()


def assert_is_the_stand_in(stored):
    np.testing.assert_array_equal(np.concatenate([stored.train.x, stored.test.x]), IMAGES)
    np.testing.assert_array_equal(np.concatenate([stored.train.y, stored.test.y]), LABELS)


def test_downloads_without_tensorflow_and_mends_a_damaged_cache(site, tmp_path, caplog):
    write(site, FILES)
    assert_is_the_stand_in(Mnist().read())
    assert "tensorflow" not in sys.modules
    cache = tmp_path / "cache/arrays/mnist.npz"
    cache.write_bytes(cache.read_bytes()[:5000])
    assert_is_the_stand_in(Mnist().read())
    assert "damaged" in caplog.text
    site.rename(tmp_path / "gone")
    assert_is_the_stand_in(Mnist().read())


@pytest.mark.parametrize(
    "files",
    [
        FILES,
        {name: gzip.compress(content, 1, mtime=5) for name, content in CONTENT.items()},
        {name.removesuffix(".gz"): content for name, content in CONTENT.items()},
    ],
    ids=["official", "zipped again", "unzipped"],
)
def test_local_files_come_before_any_download(site, tmp_path, files):
    write(tmp_path / "data/mnist", files)
    assert_is_the_stand_in(Mnist().read())


@pytest.mark.parametrize(
    "content",
    [gzip.compress(b"other labels"), b"<html>", FILES["t10k-labels-idx1-ubyte.gz"][:-9]],
    ids=["other", "not gzip", "cut short"],
)
def test_a_wrong_local_file_is_refused_even_after_caching(site, tmp_path, content):
    write(tmp_path / "data/mnist", FILES)
    Mnist().read()
    write(tmp_path / "data/mnist", {"t10k-labels-idx1-ubyte.gz": content})
    with pytest.raises(Refusal, match=r"t10k-labels-idx1-ubyte.gz is not the official"):
        Mnist().read()


def assert_says_what_to_put_where(tmp_path):
    with pytest.raises(Refusal) as caught:
        Mnist().read()
    assert all(part in str(caught.value) for part in (*FILES, str(tmp_path / "data/mnist")))


@pytest.mark.parametrize("files", [{}, dict.fromkeys(FILES, b"a captive portal")], ids=["missing", "wrong"])
def test_a_bad_download(site, tmp_path, files):
    write(site, files)
    assert_says_what_to_put_where(tmp_path)


@pytest.fixture
def answers(site, monkeypatch):
    """The statuses that the site gives, in turn, before it serves its files."""
    write(site, FILES)
    statuses, serve = [], http.server.SimpleHTTPRequestHandler.do_GET

    def fail_or_serve(self):
        if not statuses:
            return serve(self)
        self.send_response(statuses.pop(0))
        self.send_header("Retry-After", "3600")
        self.end_headers()

    monkeypatch.setattr(http.server.SimpleHTTPRequestHandler, "do_GET", fail_or_serve)
    monkeypatch.setattr(download, "BACKOFF_SECONDS", 0)
    return statuses


def test_a_busy_host_is_asked_again(answers):
    answers += [503, 429, 520]
    assert_is_the_stand_in(Mnist().read())


@pytest.mark.parametrize(("status", "tries"), [(502, 4), (429, 4), (404, 1)])
def test_a_failed_download_gives_the_status_and_the_url(answers, status, tries):
    answers += [status] * 10
    with pytest.raises(Refusal, match=rf"\(http://127.0.0.1:\d+/{next(iter(FILES))} answered {status} \w"):
        Mnist().read()
    assert len(answers) == 10 - tries


@pytest.mark.parametrize("listens", [False, True], ids=["refuses", "never answers"])
def test_a_dead_host(hosted_at, tmp_path, monkeypatch, listens):
    monkeypatch.setattr(download, "SILENT_SECONDS", 0.2)
    monkeypatch.setattr(Retry, "sleep", lambda *args: pytest.fail("A dead host was tried again."))
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        hosted_at(port.getsockname()[1])
        assert_says_what_to_put_where(tmp_path)


@pytest.mark.parametrize("stalls", [False, True], ids=["cut off", "stalls"])
def test_an_interrupted_download_keeps_whole_files_and_no_others(site, tmp_path, monkeypatch, stalls):
    write(site, FILES)
    last, released = list(FILES)[-1], threading.Event()

    def copy_half_of_the_last(self, source, connection):
        connection.write(source.read(len(FILES[last]) // 2 if self.path.endswith(last) else -1))
        if stalls and self.path.endswith(last):
            released.wait(10)

    with monkeypatch.context() as patch:
        patch.setattr(download, "SILENT_SECONDS", 1)
        patch.setattr(http.server.SimpleHTTPRequestHandler, "copyfile", copy_half_of_the_last)
        assert_says_what_to_put_where(tmp_path)
        released.set()
    assert {path.name for path in (tmp_path / "cache/downloads/mnist").glob("[!.]*")} == set(FILES) - {last}
    for name in set(FILES) - {last}:
        (site / name).unlink()
    assert_is_the_stand_in(Mnist().read())


def test_downloads_count_towards_the_caches_limit_unless_the_user_put_them_there(site, tmp_path):
    first, *others = FILES
    write(site, FILES)
    write(tmp_path / "cache/downloads/mnist", {first: FILES[first]})
    Mnist().read()
    expected = {"arrays/mnist.npz", *(f"downloads/mnist/{name}" for name in others)}
    assert {entry.name for entry in entries.listed(tmp_path / "cache")} == expected


def test_the_data_folder_is_only_read(site, tmp_path):
    first, *others = FILES
    write(site, {first: FILES[first]})
    write(folder := tmp_path / "data/mnist", {name: FILES[name] for name in others})
    for path in (*folder.iterdir(), folder, folder.parent):
        path.chmod(0o555)
    before = contents(folder.parent)
    assert_is_the_stand_in(Mnist().read())
    assert contents(folder.parent) == before  # root could have written


@pytest.mark.parametrize(
    "dataset", [Mnist(), FashionMnist(), Cifar10(), Cifar100()], ids=lambda d: d.tfds_name
)
def test_tfds_lists_every_file_that_a_reader_needs(dataset):
    assert {info.filename for info in dataset.url_infos().values()} == set(dataset.files)


@pytest.mark.parametrize(
    ("dataset", "members", "coarse"),
    [
        (Cifar10(), [*(f"data_batch_{i}.bin" for i in range(1, 6)), "test_batch.bin"], b""),
        (Cifar100(), ["train.bin", "test.bin"], b"\x13"),
    ],
)
def test_cifar_archives(tmp_path, dataset, members, coarse):
    images = RNG.integers(0, 256, (len(members), 32, 32, 3), np.uint8)
    with tarfile.open(tmp_path / "cifar.tar.gz", "w:gz") as archive:
        for label, name in reversed(list(enumerate(members))):
            record = coarse + bytes([label]) + b"".join(images[label, :, :, c].tobytes() for c in range(3))
            member = tarfile.TarInfo(f"cifar-bin/{name}")
            member.size = len(record)
            archive.addfile(member, io.BytesIO(record))
    stored = dataset.decode({"archive": tmp_path / "cifar.tar.gz"})
    np.testing.assert_array_equal(np.concatenate([stored.train.x, stored.test.x]), images)
    assert [*stored.train.y, *stored.test.y] == list(range(len(members)))


def python2_pickle(images, labels):
    """The opcodes of a CIFAR batch, after a call that would fail if anything ran them."""

    def string(content):
        return b"T" + struct.pack("<i", len(content)) + content

    pixels = b"(K\x01K\x02M\x00\x0c\x86" + string(images.transpose(0, 3, 1, 2).tobytes()) + b"tb"
    numbers = b"".join(b"(" + b"K" + bytes([label]) + b"e" for label in labels)
    entries = [b"U\x04dataq\x02", b"cno_module\nno_name\n)R", pixels]
    for key in (b"coarse_labels", b"fine_labels", b"labels"):
        entries += [
            b"U" + bytes([len(key)]) + key,
            b"q\x05]q\x06",
            b"(K\x63e" if b"coarse" in key else numbers,
        ]
    return b"\x80\x02}q\x01(" + b"".join(entries) + b"u."


@pytest.mark.parametrize("cls", [Cifar10, Cifar100])
def test_cifars_python_archive_is_read_without_unpickling(tmp_path, monkeypatch, cls):
    members = [name.removesuffix(".bin") for name in (*cls.train_members, *cls.test_members)]
    images = RNG.integers(0, 256, (len(members), 2, 32, 32, 3), np.uint8)
    (path := tmp_path / "data" / cls.python_archive[0]).parent.mkdir()
    with tarfile.open(path, "w:gz") as archive:
        for number, name in enumerate(members):
            content, member = (
                python2_pickle(images[number], [number, 9]),
                tarfile.TarInfo(f"batches-py/{name}"),
            )
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    with pytest.raises(Refusal, match="its checksum differs"):
        cls().read()
    monkeypatch.setattr(cls, "python_archive", (path.name, hashlib.md5(path.read_bytes()).hexdigest()))
    stored = cls().read()
    np.testing.assert_array_equal(np.concatenate([stored.train.x, stored.test.x]), np.concatenate(images))
    assert [*stored.train.y, *stored.test.y] == [own for number in range(len(members)) for own in (number, 9)]


@pytest.mark.parametrize("cls", [Cifar10, Cifar100])
@pytest.mark.parametrize("form", [0, 1], ids=["binary", "python"])
def test_an_unpacked_cifar_is_read_and_checked(tmp_path, monkeypatch, cls, form):
    name, (suffix, algorithm, official) = list(cls.folders.items())[form]
    (folder := tmp_path / "data" / ("" if form else cls.tfds_name) / name).mkdir(parents=True)
    paths = [(folder / member).with_suffix(suffix) for member in (*cls.train_members, *cls.test_members)]
    images = RNG.integers(0, 256, (len(paths), 1, 32, 32, 3), np.uint8)
    for label, path in enumerate(paths):
        binary = bytes([19, label][-cls.label_bytes :]) + images[label].transpose(0, 3, 1, 2).tobytes()
        path.write_bytes(python2_pickle(images[label], [label]) if form else binary)
    assert len(official.split()) == len(paths)
    with pytest.raises(Refusal, match="its checksum differs"):
        cls().read()
    checksums = " ".join(hashlib.new(algorithm, path.read_bytes()).hexdigest() for path in paths)
    monkeypatch.setattr(cls, "folders", {name: (suffix, algorithm, checksums)})
    stored = cls().read()
    np.testing.assert_array_equal(np.concatenate([stored.train.x, stored.test.x]), images[:, 0])
    assert [*stored.train.y, *stored.test.y] == list(range(len(paths)))
    paths[-1].unlink()
    with pytest.raises(Refusal, match=f"{paths[-1].name} .*it is missing"):
        cls().read()


def test_the_checksums_that_spare_an_import_are_those_of_tfds():
    from learnlab.data.builtin.mnist import FashionMnist, Mnist

    assert Mnist.published == {info.filename: info.checksum for info in Mnist().url_infos().values()}
    assert not FashionMnist.published
