"""Each fault, for a run, a sweep and a comparison. Kills are in test_kills.py, downloads in data/."""

import errno
import itertools
import os
import resource
import shlex
import shutil
import signal
import subprocess
import threading
import time

import pytest
from support import LEARNLAB, assert_identical, assert_resumes_to, contents, process

import learnlab
from learnlab.errors import Interrupted, Refusal
from learnlab.report import curves, sweep_curves
from learnlab.runs import checkpoints
from learnlab.runs.folder import locked

pytestmark = pytest.mark.long

# A checkpoint is far larger than any other file of these runs.
COMMON = "model.hidden=[200] dataset.limit=64 train.batch_size=32 train.steps=6 train.checkpoint_every=2"
WORK = {
    "run": (learnlab.train, f"{COMMON} train.eval_every=1 optimizer=sgd"),
    "sweep": (learnlab.train, f"{COMMON} train.eval_every=1 optimizer=sgd -m seed=0,1,2"),
    "comparison": (
        learnlab.compare,
        f"{COMMON} optimizers=[sgd,gd] schedule=constant train.eval_every=1 budget=1 tuning_seeds=1 seeds=2",
    ),
}


def start(kind, folder):
    function, line = WORK[kind]
    return function([*line.split(), f"hydra.run.dir={folder}"], quiet=True)


@pytest.fixture(scope="module", params=list(WORK))
def calm(request, tmp_path_factory):
    """A kind of work, and the folder of its undisturbed result."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(curves, "plot_run", lambda *args: None)
        patch.setattr(sweep_curves, "plot_sweep", lambda *args: None)
        start(request.param, folder := tmp_path_factory.mktemp("calm"))
        yield request.param, folder


def signal_at_save(monkeypatch, number, step):
    """Trials race in threads, so this holds the first one to save `step` until the signal has been noted."""
    begin_save, calls = checkpoints.begin_save, itertools.count()

    def signalling(group, owners):
        if group.step == step and next(calls) == 0:
            handler = signal.getsignal(number)
            signal.pthread_kill(threading.main_thread().ident, number)
            while signal.getsignal(number) is handler:
                time.sleep(0.001)
        return begin_save(group, owners)

    monkeypatch.setattr(checkpoints, "begin_save", signalling)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_then_a_move_then_a_truncated_checkpoint(
    calm, tmp_path, monkeypatch, capsys, caplog, number
):
    kind, expected = calm
    folder = tmp_path / "mes essais (été)"
    signal_at_save(monkeypatch, number, 4)
    with pytest.raises(Interrupted):
        start(kind, folder)
    assert shlex.split(capsys.readouterr().err.splitlines()[-1]) == ["learnlab", "resume", f"run={folder}"]
    moved = shutil.move(folder, tmp_path / "déplacé, l'ancien")
    stopped = [learnlab.load(record.parent) for record in moved.rglob("run.json")]
    assert "interrupted" in {run.status for run in stopped} <= {"interrupted", "finished"}
    saved = [run for run in stopped if run.status == "interrupted" and run.record["step"]]
    assert all(checkpoints.latest(run.path).position.step == run.record["step"] for run in saved)
    for path in saved[0].path.glob(f"checkpoints/{saved[0].record['step']}/**/d/*"):
        os.truncate(path, path.stat().st_size // 2)
    assert_resumes_to(moved, expected)
    assert "Passing over the damaged checkpoint" in caplog.text


@pytest.mark.parametrize("room", [700, 20_000], ids=["for nothing", "for all but checkpoints"])
def test_a_full_disk(calm, tmp_path, capsys, room):
    kind, expected = calm
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(OSError) as caught:
            start(kind, tmp_path / "full")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    if room > 700:
        assert "learnlab resume" in capsys.readouterr().err
    else:
        start(kind, tmp_path / "full")  # nothing was stored, so the same command begins again
    assert_resumes_to(tmp_path / "full", expected)


def test_a_folder_in_use(calm):
    kind, folder = calm
    with locked(folder):
        before = contents(folder)
        for again in (lambda: start(kind, folder), lambda: learnlab.resume(folder)):
            with pytest.raises(Refusal, match="in use by another process"):
                again()
        assert contents(folder) == before


def test_a_finished_runs_truncated_checkpoint_is_made_again(train, caplog):
    run, expected = (train(WORK["run"][1]) for _ in range(2))
    for path in run.path.glob("checkpoints/6/**/d/*"):
        os.truncate(path, 10)
    assert_resumes_to(run.path, expected.path)
    assert "Passing over the damaged checkpoint" in caplog.text


def test_a_flipped_bit_in_any_file_of_a_checkpoint_is_noticed(train):
    run = train(WORK["run"][1])
    files = contents(run.path / "checkpoints" / "6")
    assert len(files) > 5
    assert not any(os.fsencode(run.path) in content for content in files.values())
    for path, whole in files.items():
        middle = len(whole) // 2
        path.write_bytes(whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :])
        assert checkpoints.latest(run.path).position.step == 4, path
        path.write_bytes(whole)
    assert checkpoints.latest(run.path).position.step == 6


def test_a_full_disk_prints_no_traceback():
    words = ["train", *WORK["run"][1].split()]
    result = subprocess.run(["bash", "-c", 'ulimit -f 20; "$@"', "-", *LEARNLAB, *words], capture_output=True)
    assert result.returncode == 1
    assert b"File too large" in result.stderr
    assert b"Traceback" not in result.stderr


@pytest.mark.long
def test_processes_started_together_on_an_empty_cache_and_then_on_a_corrupt_one(tmp_path):
    line = "train dataset=least_squares model=linear train.steps=5"
    environment = os.environ | {"LEARNLAB_CACHE_DIR": str(tmp_path / "cache")}
    processes = [subprocess.Popen([*LEARNLAB, *line.split()], env=environment) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    entries = [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]
    assert len({path.parent for path in entries}) > 1  # programs, and the problem's optimum
    for path in entries:
        os.truncate(path, path.stat().st_size // 2)
    damaged = contents(tmp_path / "cache" / "compiled")
    result = process(line, env=environment)
    assert result.returncode == 0, result.stderr
    assert "Warning" not in result.stderr
    assert all(len(path.read_bytes()) > 1.5 * len(half) for path, half in damaged.items())
    first, *others = map(learnlab.load, tmp_path.glob("outputs/*/*"))
    assert len(others) == 3
    for run in others:
        assert_identical(run, first)
