"""The cache's size limit, on entries whose times are set by hand."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest

import learnlab
from learnlab._system.cache import entries, limit
from learnlab.data.cache import cached
from learnlab.data.dataset import Split, Stored
from learnlab.engine.device import compilation_cache
from learnlab.errors import Refusal
from learnlab.workloads.convex import _remembered

BLOCK, DAY = 4096, 86400
PROGRAM, OPTIMUM = f"compiled/jit_start-{'a' * 64}-cache", f"optima/{'b' * 32}.npz"
STORED = Stored(Split(np.zeros((2, 2)), np.arange(2)))


@pytest.fixture
def root(tmp_path, monkeypatch):
    folder = tmp_path / "my [cache] (*?) {0}"
    monkeypatch.setenv("LEARNLAB_CACHE_DIR", str(folder))
    monkeypatch.setattr(limit, "_STARTED", time.time() - 2)
    return folder


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def put(root, name, seconds):
    with entries.writing(root, name) as draft:
        draft.write_bytes(bytes(BLOCK))
    age(root / name, seconds)


def abandon_draft(root, name, seconds):
    with entries.writing(root, name) as draft:
        draft.write_bytes(bytes(BLOCK))
    (root / name).rename(draft)
    age(draft, seconds)
    return draft.relative_to(root).as_posix()


def left(root):
    names = (path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file())
    return {name for name in names if not name.startswith(entries.RECORDS)}


def test_entries_of_every_kind_go_in_the_order_of_their_last_use(root):
    names = ["arrays/mnist.npz", PROGRAM, "downloads/mnist/a.gz", OPTIMUM]
    for days, name in enumerate(names, 1):
        put(root, name, days * DAY)
    for count in (4, 3, 2, 1, 0):
        limit.trim(root, count * BLOCK)
        assert left(root) == set(names[:count])


def test_reading_an_entry_keeps_it(root):
    def use():
        cached("digits", lambda: STORED)
        _remembered(("key",), lambda: np.ones(1))

    use()
    used = left(root)
    for name in used:
        age(root / name, 9 * DAY)
    put(root, PROGRAM, DAY)
    use()
    for name in used:  # as on a file system that keeps no times of access
        os.utime(root / name, (0, (root / name).stat().st_mtime))
    limit.trim(root, 1)
    assert left(root) == used
    assert {entry.name for entry in entries.listed(root)} == used


@compilation_cache()
def test_the_programs_that_jax_writes_are_entries():
    folder = Path(jax.config.jax_compilation_cache_dir)
    jax.jit(lambda x: x + 0.4321)(1.0)
    assert all(entries.is_hashed(f"compiled/{path.name}") for path in folder.iterdir() if path.is_file())


def test_the_users_files_stay(root):
    put(root, "arrays/replaced.npz", DAY)
    theirs = {
        "notes.txt",
        "arrays/mnist.npz",
        "arrays/replaced.npz",
        "arrays/.20240101.backup.npz",
        "compiled/jit_start-notes-cache",
        "optima/best.npz",
        "downloads/paper.pdf",
        "downloads/mnist/train-images-idx3-ubyte.gz",
    }
    for name in theirs:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("mine")
        age(root / name, 9 * DAY)
    (root / PROGRAM).symlink_to(root / "notes.txt")
    limit.trim(root, 1)
    assert left(root) == theirs | {PROGRAM}


def test_the_users_arrays_under_an_entrys_name_are_not_replaced(root, caplog):
    (root / "arrays").mkdir(parents=True)
    np.savez(root / "arrays/mnist.npz", x_train=np.ones(3))
    assert cached("mnist", lambda: STORED) is STORED
    assert "learnlab did not write" in caplog.text
    with np.load(root / "arrays/mnist.npz") as file:
        assert list(file) == ["x_train"]
    assert not list(entries.listed(root))


def test_abandoned_drafts_go_even_below_the_limit(root):
    for name in ("arrays/mnist.npz", "downloads/mnist/a.gz", OPTIMUM):
        abandon_draft(root, name, DAY)
    live = abandon_draft(root, "arrays/cifar10.npz", 60)
    for size in (float("inf"), 1):
        limit.trim(root, size)
        assert left(root) == {live}


def test_another_process_keeps_the_files_of_a_download_under_way(root):
    put(root, "downloads/mnist/a.gz", DAY)
    put(root, "downloads/cifar10/a.gz", DAY)
    draft = abandon_draft(root, "downloads/mnist/b.gz", 60)
    limit.trim(root, 1)
    assert left(root) == {"downloads/mnist/a.gz", draft}


def test_trimming_from_several_sides_at_once(root):
    names = [f"optima/{number:032x}.npz" for number in range(60)]
    for number, name in enumerate(names):
        put(root, name, DAY + number)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(limit.trim, [root] * 4, [10 * BLOCK] * 4))
    assert left(root) == set(names[:10])


def test_a_new_dataset_makes_room_and_stays_though_it_is_over_the_limit(root, monkeypatch):
    monkeypatch.setenv("LEARNLAB_CACHE_GB", "1e-9")
    put(root, PROGRAM, DAY)
    cached("digits", lambda: STORED)
    assert left(root) == {"arrays/digits.npz"}


def test_the_check_after_a_command_waits_for_its_turn_or_for_a_new_limit(root, monkeypatch):
    monkeypatch.setattr(limit, "CHECK_SHARE", 1e-12)
    for gigabytes, stays in (("1e-9", False), ("1e-9", True), ("2e-9", False)):
        monkeypatch.setenv("LEARNLAB_CACHE_GB", gigabytes)
        put(root, PROGRAM, DAY)
        with limit.trimming_the_cache():
            assert (root / PROGRAM).exists()
        assert (root / PROGRAM).exists() == stays


@pytest.mark.parametrize("text", ["5GB", "0", "-1", "nan", " "])
def test_a_bad_limit_is_refused(monkeypatch, text):
    monkeypatch.setenv("LEARNLAB_CACHE_GB", text)
    with pytest.raises(Refusal, match=f"LEARNLAB_CACHE_GB={text} is not allowed"):
        learnlab.train()
