"""Live logs hold what metrics.csv does, and no failure of theirs reaches the run."""

import json
import shutil
import struct
import sys
from pathlib import Path

import numpy as np
import pytest
from support import SMALL, assert_identical, read_events

import learnlab
from learnlab.loggers.tensorboard import EventFile, TensorBoard
from learnlab.training.recorder import Recorder

RUN = f"{SMALL} optimizer=adam train.steps=12 train.eval_every=4"


def logged_losses(folder):
    (path,) = (folder / "tensorboard").iterdir()
    return [(step, scalars["val_loss"]) for step, _, scalars in read_events(path) if "val_loss" in scalars]


def assert_logged(run):
    np.testing.assert_allclose(logged_losses(run.path), run.metrics[["step", "val_loss"]], rtol=1e-6)


def test_each_trial_of_a_sweep_is_logged_as_it_trains(train, monkeypatch):
    add, seen = Recorder.add, []

    def add_and_look(self, *args):
        is_sound = add(self, *args)
        seen.append(len(logged_losses(self.folder.path)))
        return is_sound

    monkeypatch.setattr(Recorder, "add", add_and_look)
    for trial in train(f"-m {RUN} optimizer.lr=0.01,0.03 logger=tensorboard"):
        assert_logged(trial)
        last = read_events(next((trial.path / "tensorboard").iterdir()))[-1]
        assert last[2]["test_loss"] == pytest.approx(trial.results["test_loss"])
    assert sorted(seen) == [1, 1, 2, 2, 3, 3, 4, 4]


def test_a_resumed_log_has_each_step_once(train):
    run = train(f"{RUN} train.checkpoint_every=4 logger=tensorboard")
    shutil.rmtree(run.path / "checkpoints/12")  # so that steps which were logged are taken again
    assert_logged(learnlab.resume(run.path, steps=20, quiet=True))
    assert [step for step, _ in logged_losses(run.path)] == [0, 4, 8, 12, 16, 20]


@pytest.mark.long
def test_a_comparison_logs_only_each_repeats_first_confirming_run(monkeypatch):
    opened, original = [], TensorBoard.open
    monkeypatch.setattr(TensorBoard, "open", lambda self, run: opened.append(run.path) or original(self, run))
    line = (
        "optimizers=[sgd] dataset=quadratic train.steps=5 budget=2 seeds=2 logger=tensorboard hydra.run.dir=c"
    )
    learnlab.compare(line.split(), quiet=True)
    assert sorted(opened) == sorted(Path("c/final/sgd").absolute().glob("[0-9]"))


def test_a_logger_is_no_part_of_a_runs_identity(train):
    run = train(RUN)
    assert_identical(train(f"{RUN} logger=tensorboard", run.path), run)


def test_a_logger_that_fails_or_is_not_installed_changes_nothing(train, monkeypatch, caplog):
    def write(self, row):
        if row["step"] == 8:
            raise OSError("no room")

    expected = train(RUN)
    monkeypatch.setattr(EventFile, "write", write)
    monkeypatch.setitem(sys.modules, "wandb", None)
    first, _ = train(f"-m {RUN} seed=0,1 train.width=1 logger=[tensorboard,wandb]")
    assert_identical(first, expected)
    assert caplog.text.count("no room") == caplog.text.count("extra `wandb`") == 1


def wandb_records(path):
    """The file is a LevelDB log: after its header, fragments with headers of 7 bytes, in blocks of 32 KiB."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, place, message = path.read_bytes(), 7, b""
    while place + 7 <= len(data):
        length, kind = struct.unpack_from("<HB", data, place + 4)
        message += data[place + 7 : place + 7 + length]
        if kind in (1, 4):
            yield Record.FromString(message)
            message = b""
        place += 7 + length
        place += -place % 2**15 if -place % 2**15 < 7 else 0


@pytest.fixture
def offline_wandb(monkeypatch, tmp_path):
    wandb = pytest.importorskip("wandb")
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path / "wandb_home"))
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.setenv("WANDB_MODE", "offline")
    yield wandb
    wandb.teardown()


@pytest.mark.long
def test_wandb_gets_a_run_for_each_trial_and_the_same_one_after_a_resume(train, offline_wandb):
    trials = train(f"-m {RUN} seed=0,1 logger=wandb logger.wandb.project=mine", Path("sweep").absolute())
    learnlab.resume("sweep", steps=16, quiet=True)
    offline_wandb.teardown()
    ids = set()
    for trial in trials:
        files = sorted(trial.path.glob("wandb/offline-run-*/*.wandb"))
        records = list(wandb_records(files[-1]))
        run = next(record.run for record in records if record.HasField("run"))
        assert (run.project, run.run_group, run.display_name) == ("mine", "sweep", f"sweep/{trial.path.name}")
        assert {path.name for path in files} == {f"run-{run.run_id}.wandb"}
        ids.add(run.run_id)
        config = {item.key: json.loads(item.value_json) for item in run.config.update}
        assert config["train"]["steps"] == 16 and not any("." in key for key in config)
        rows = [
            {item.key or item.nested_key[0]: json.loads(item.value_json) for item in record.history.item}
            for record in records
            if record.HasField("history")
        ]
        expected = learnlab.load(trial.path).metrics[["step", "val_loss"]]
        np.testing.assert_allclose([(row["_step"], row["val_loss"]) for row in rows], expected)
    assert len(ids) == 2
