import shutil
import signal
import subprocess
import time

import pandas as pd
import pytest
from support import LEARNLAB, SMALL, assert_identical, command, contents

import learnlab
from learnlab.errors import Refusal
from learnlab.runs import checkpoints
from learnlab.runs.folder import locked
from learnlab.training.recorder import Recorder

LONG = f"{SMALL} train.steps=6000 train.eval_every=70 train.checkpoint_every=500"


def resume(path, **kwargs):
    return learnlab.resume(path, quiet=True, **kwargs)


def stop_after_a_checkpoint(line, folder, number):
    words = [*LEARNLAB, "train", *line.split(), f"hydra.run.dir={folder}"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        while not any(folder.glob("checkpoints/[0-9]*")):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.005)
        process.send_signal(number)
        return process.communicate()[1], process.returncode


@pytest.mark.long
def test_sigkill(train, tmp_path):
    folder = tmp_path / "killed"
    stop_after_a_checkpoint(LONG, folder, signal.SIGKILL)
    assert learnlab.load(folder).status == "killed"
    with (folder / "metrics.csv").open("a") as file:
        file.write("70")  # a row cut short
    assert command(["resume", f"run={folder}"]).returncode == 0
    assert_identical(learnlab.load(folder), train(LONG))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.long
def test_a_signal_saves_and_prints_the_way_on(train, tmp_path, number):
    folder = tmp_path / "stopped"
    errors, status = stop_after_a_checkpoint(LONG, folder, number)
    assert status == 128 + number
    assert f"learnlab resume run={folder}" in errors
    stopped = learnlab.load(folder)
    assert (stopped.status, stopped.record["step"]) == (
        "interrupted",
        checkpoints.latest(folder).position.step,
    )
    assert_identical(train(LONG, folder), train(LONG))  # the same command resumes too


class Killed(BaseException):
    pass


def die_at_call(monkeypatch, owner, name, number):
    original, calls = getattr(owner, name), iter(range(1, 10**6))

    def mortal(*args, **kwargs):
        if next(calls) == number:
            raise Killed
        return original(*args, **kwargs)

    monkeypatch.setattr(owner, name, mortal)


@pytest.mark.parametrize(
    ("owner", "name", "number"),
    [
        (checkpoints, "_publish", 2),
        (checkpoints, "_publish", 5),
        (Recorder, "set_status", 5),
        (Recorder, "__init__", 4),
    ],
)
def test_a_sweep_killed_between_two_trials_writes(train, tmp_path, monkeypatch, owner, name, number):
    line = f"-m {SMALL} train.steps=20 train.checkpoint_every=6 train.width=3 seed=range(5)"
    folder = tmp_path / "sweep"
    die_at_call(monkeypatch, owner, name, number)
    with pytest.raises(Killed):
        train(line, folder)
    finished = {
        path.parent: contents(path.parent)
        for path in folder.glob("*/run.json")
        if '"finished"' in path.read_text()
    }
    resume(folder)
    for trial, expected in enumerate(train(line)):
        assert_identical(learnlab.load(folder / str(trial)), expected)
    assert all(contents(path) == before for path, before in finished.items())


def test_a_moved_run_with_a_damaged_checkpoint_continues_from_the_one_before(train, tmp_path, caplog):
    line = f"{SMALL} train.checkpoint_every=10"
    moved = shutil.move(train(f"{line} train.steps=20").path, tmp_path / "résultats (1)")
    for path in moved.glob("checkpoints/20/**/d/*"):
        path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(Refusal, match="no readable checkpoint"):
        _ = learnlab.load(moved).params
    assert_identical(resume(moved, steps=30), train(f"{line} train.steps=30"))
    assert "damaged checkpoint" in caplog.text
    assert sorted(path.name for path in (moved / "checkpoints").iterdir()) == ["20", "30"]


def test_resume_remakes_a_finished_runs_lost_model(train):
    run = train(f"{SMALL} train.steps=20")
    expected = run.params
    shutil.rmtree(run.path / "checkpoints")
    assert str(resume(run.path).params) == str(expected)


def test_batch_norm_resumes_exactly(train):
    line = "model=resnet model.channels=[4] model.blocks=1 dataset.limit=64 train.batch_size=16"
    assert_identical(resume(train(f"{line} train.epochs=1").path, epochs=2), train(f"{line} train.epochs=2"))


def test_a_sweep_extends(train, tmp_path):
    line = "-m dataset=quadratic seed=0,1"
    train(f"{line} train.steps=3", tmp_path / "short")
    train(f"{line} train.steps=7", tmp_path / "long")
    pd.testing.assert_frame_equal(
        resume(tmp_path / "short", epochs=7).drop(columns="seconds"),
        learnlab.load(tmp_path / "long").drop(columns="seconds"),
        check_exact=True,
    )


def test_what_cannot_be_extended_is_left_alone(train):
    run = train("dataset=quadratic optimizer=sgd schedule=cosine train.steps=5")
    before = contents(run.path)
    with pytest.raises(Refusal, match=r"schedule\.steps=auto"):
        resume(run.path, steps=9)
    with pytest.raises(Refusal, match="cannot shorten"):
        resume(run.path, steps=2)
    assert contents(run.path) == before


def test_other_folders_are_refused_untouched(train, tmp_path):
    line = "dataset=quadratic train.steps=3"
    train(line, tmp_path / "run")
    train(f"-m {line} seed=0,1", tmp_path / "sweep")
    (tmp_path / "papers").mkdir()
    (tmp_path / "papers/draft.tex").write_text("mine")
    before = contents(tmp_path)
    for extra, folder, message in [
        ("seed=1", "run", "seed is 0 there and 1 here"),
        ("-m seed=0,1", "run", "already holds other files"),
        ("", "sweep", "already holds other files"),
        ("-m seed=0,2", "sweep", "holds another sweep"),
        ("-m seed=0,1,2", "sweep", "holds another sweep"),
        ("", "papers", "draft.tex"),
        ("", "papers/draft.tex", "is a file"),
    ]:
        with pytest.raises(Refusal, match=message):
            train(f"{line} {extra}", tmp_path / folder)
    assert contents(tmp_path) == before


def test_a_folder_in_use_is_refused(train):
    run = train("dataset=quadratic train.steps=3")
    before = contents(run.path)
    with locked(run.path):
        for steps in (None, 6):
            with pytest.raises(Refusal, match="in use"):
                resume(run.path, steps=steps)
    assert contents(run.path) == before


def test_changed_data_is_refused(train):
    run = train(f"{SMALL} train.steps=2")
    record = run.path / "run.json"
    record.write_text(record.read_text().replace(run.record["environment"]["data_checksum"], "0"))
    with pytest.raises(Refusal, match="other data"):
        resume(run.path, steps=4)
