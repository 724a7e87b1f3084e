"""A study's trials that keep no model are rows: what is stored of them, and what is never computed."""

import json
import os
import shutil
import signal
from pathlib import Path

import pandas as pd
import pytest
from support import SMALL, command, trained

import learnlab
from learnlab.engine.evaluate import Evaluator
from learnlab.engine.group import TrialGroup
from learnlab.runs import checkpoints
from learnlab.studies.tuning.surrogate import Surrogate
from learnlab.training import loop

pytestmark = pytest.mark.long

LINE = f"compare optimizers=[sgd] {SMALL} train.steps=40 train.eval_every=20 budget=9 seeds=2 train.width=1"


def counted(patch, owner, name):
    calls, function = [], getattr(owner, name)
    patch.setattr(owner, name, lambda *args: calls.append(1) or function(*args))
    return calls


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows") / "study"
    with pytest.MonkeyPatch.context() as patch:
        tests, saves = counted(patch, Evaluator, "test"), counted(patch, checkpoints, "begin_save")
        patch.setattr(loop, "CHECKPOINT_SECONDS", 1000)
        assert command(f"{LINE} hydra.run.dir={folder}").returncode == 0
    return folder, len(tests), len(saves)


@pytest.fixture
def study(made):
    return shutil.copytree(made[0], Path("study").absolute())


def test_only_confirming_runs_are_tested_and_only_the_first_of_each_repeat_is_saved(made):
    folder, tests, saves = made
    assert (tests, saves) == (2 * 3, 2)
    assert {path.name for path in (folder / "tuning/sgd").glob("[!.]*")} == {
        *("rows.jsonl", "searches.json", "summary.csv", "sweep.json")
    }
    assert not (folder / "pilot/sgd/checkpoints").exists()
    rows = [json.loads(line)["record"] for line in trained(folder / "tuning").values()]
    assert len(rows) == 18 and not any(name.startswith("test_") for row in rows for name in row["metrics"])
    assert not max(rows, key=lambda row: row["metrics"].get("val_accuracy", 0))["warning"]


@pytest.mark.parametrize(("stage", "metric"), [("tuning", "val_loss"), ("replicates", "test_loss")])
def test_a_rows_overrides_train_it_again(study, stage, metric):
    trial = json.loads((study / stage / "sgd/sweep.json").read_text())["trials"][0]
    stored = pd.read_csv(study / stage / "sgd/summary.csv")[metric][0]
    assert learnlab.train(trial["overrides"], quiet=True).results[metric] == pytest.approx(stored, rel=1e-6)
    for line in ("resume", "eval analysis=accuracy"):
        refused = command(f"{line} run={study / stage}/sgd")
        assert refused.returncode == 2 and "keep no models" in refused.stderr


def test_a_repeat_trains_nothing_and_fits_no_surrogate(study, monkeypatch):
    before, table = trained(study), (study / "comparison.csv").read_text()
    fits = counted(monkeypatch, Surrogate, "__init__")
    assert command(f"{LINE} hydra.run.dir=study").returncode == 0 and not fits
    (study / "tuning/sgd/searches.json").write_text("{")
    assert command(f"{LINE} hydra.run.dir=study").returncode == 0 and fits
    assert trained(study) == before and (study / "comparison.csv").read_text() == table


def test_a_damaged_row_alone_is_trained_again(study):
    before, table, rows = (
        trained(study),
        (study / "comparison.csv").read_text(),
        study / "tuning/sgd/rows.jsonl",
    )
    rows.write_text(rows.read_text()[:-20])
    assert "rows.jsonl lacks 1 trial" in command("report run=study").stderr
    assert "1 of 1 runs to train" in command("resume run=study").stderr
    assert len(trained(study).items() - before.items()) == 1
    assert (study / "comparison.csv").read_text() == table and "damaged" not in command(
        "resume run=study"
    ).stderr


def test_a_stopped_trial_goes_on_from_its_checkpoint(study, monkeypatch):
    advance = TrialGroup.advance

    def then_stop(group):
        advance(group)
        if group.trials[0].eval_every == 40 and group.step == 1:
            os.kill(os.getpid(), signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(TrialGroup, "advance", then_stop)
        assert command(f"{LINE} hydra.run.dir=stopped").returncode == 130
    assert checkpoints.latest(Path("stopped/tuning/sgd/0")).position.step == 1
    pd.testing.assert_frame_equal(learnlab.resume("stopped", quiet=True), learnlab.load(study))
    assert not Path("stopped/tuning/sgd/0").exists()


def test_a_replicate_that_fails_counts_against_its_repeat(study):
    rows = study / "replicates/sgd/rows.jsonl"
    first, *others = rows.read_text().splitlines()
    row = json.loads(first)
    row["record"] |= {"status": "diverged", "metrics": {}}
    rows.write_text("\n".join([json.dumps(row), *others]))
    before = pd.read_csv(study / "repeats.csv")
    assert learnlab.resume(study, quiet=True)["verdict"].tolist() == ["diverged"]
    after = pd.read_csv(study / "repeats.csv")
    assert after["diverged"].tolist() == [True, False] and after["score"][1] == before["score"][1]
    assert after["score"][0] < 0.8 * before["score"][0]  # a third of it is an untrained model's accuracy
