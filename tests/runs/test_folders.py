import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from support import SMALL

import learnlab
from learnlab.errors import Refusal

OWN_MODEL = """
from learnlab.models.linear import Linear

class Mine(Linear):
    pass
"""
CRASHING = """
import jax
from learnlab.optimizers.first_order.sgd import Sgd

class Crashing(Sgd):
    def draw(self, rng, size, batch_size):
        if self.lr > 0.5:
            raise RuntimeError("too bold")
        return super().draw(rng, size, batch_size)
"""


def test_what_a_run_leaves():
    run = learnlab.train(f"{SMALL} train.steps=20".split())
    assert {".hydra", "run.json", "metrics.csv", "checkpoints", "curves.png"} <= {
        p.name for p in run.path.iterdir()
    }
    assert ",".join(run.metrics).startswith(
        "step,epoch,grad_evals,seconds,step_size,train_loss,val_loss,val_accuracy,objective"
    )
    assert run.metrics["step"].tolist() == [0, 8, 16, 20]
    assert not any(column.startswith("test") for column in run.metrics)
    assert run.metrics["step_size"].iloc[-1] == pytest.approx(0.1**0.5)
    for name in ("objective", "train_loss", "val_loss", "val_accuracy"):
        assert run.results[name] == run.metrics[name].iloc[-1]
    assert set(run.record["seconds"]) == {"load", "compile", "train", "eval"}
    assert run.config.model.hidden == [16]
    assert "train.steps=20" in (run.path / ".hydra/overrides.yaml").read_text()


def test_a_sweep_is_one_long_table_and_a_trial_stands_alone(train, tmp_path):
    folder = tmp_path / "sweep"
    trials = train("-m dataset=quadratic train.steps=2 optimizer=sgd,gd optimizer.lr=0.1,1e30 seed=3", folder)
    summary = pd.read_csv(folder / "summary.csv")
    assert list(summary) == ["trial", "status", "optimizer", "optimizer.lr", "objective", "gap"]
    assert summary["status"].tolist() == ["finished", "diverged"] * 2
    assert summary["gap"][2] == trials[2].results["gap"]
    long = learnlab.load(folder)
    assert long.query("optimizer == 'gd' and `optimizer.lr` == 0.1")["step"].tolist() == [0, 1, 2]

    trials = train("-m dataset=quadratic train.steps=2 optimizer.lr=0.1,0.2")
    expected = trials[1].params
    copy = shutil.copytree(trials[1].path, tmp_path / "copy")
    shutil.rmtree(trials[1].path.parent)
    np.testing.assert_array_equal(learnlab.load(copy).params, expected)


@pytest.fixture
def user_conf(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def make(group, module, code, yaml):
        (tmp_path / "conf" / group).mkdir(parents=True)
        (tmp_path / "conf" / f"{module}.py").write_text(code)
        (tmp_path / "conf" / group / f"{module}.yaml").write_text(yaml)
        return f"--config-dir {tmp_path / 'conf'} {group}={module}"

    return make


def test_code_named_in_a_folder_needs_trust(train, user_conf):
    line = user_conf("model", "own_model", OWN_MODEL, "_target_: own_model.Mine\nbias: true\n")
    path, x = train(f"{line} train.steps=2").path, np.zeros((1, 64))
    del sys.modules["own_model"]
    for action in (lambda: learnlab.load(path).predict(x), lambda: learnlab.resume(path)):
        with pytest.raises(Refusal, match="trust=true"):
            action()
    assert "own_model" not in sys.modules
    assert learnlab.load(path, trust=True).predict(x).shape == (1,)


def test_a_crash_is_recorded_and_the_other_trials_still_run(train, user_conf, tmp_path):
    line = user_conf("optimizer", "crashing", CRASHING, "_target_: crashing.Crashing\nlr: 0.1\n")
    with pytest.raises(RuntimeError, match="too bold"):
        train(f"-m {line} {SMALL} train.steps=2 optimizer.lr=1,0.1", tmp_path / "sweep")
    assert pd.read_csv(tmp_path / "sweep/summary.csv")["status"].tolist() == ["failed", "finished"]
    assert "too bold" in learnlab.load(tmp_path / "sweep/0").record["error"]


def test_a_stored_config_is_never_interpolated(train, monkeypatch):
    monkeypatch.setenv("PRIVATE", "hidden")
    run = train("dataset=quadratic train.steps=1")
    with (run.path / ".hydra/config.yaml").open("a") as file:
        file.write("note: ${oc.env:PRIVATE}\n")
    assert learnlab.load(run.path).config.note == "${oc.env:PRIVATE}"


def test_a_checkpoint_that_does_not_fit_is_refused(train):
    run = train(f"{SMALL} train.steps=2")
    config = run.path / ".hydra/config.yaml"
    config.write_text(config.read_text().replace("- 16", "- 17"))
    with pytest.raises(Refusal, match="does not fit the config"):
        learnlab.load(run.path).predict(np.zeros((1, 64)))


def test_a_newer_format_is_refused(train):
    run = train("dataset=quadratic train.steps=1")
    (run.path / "run.json").write_text(json.dumps(run.record | {"format": 99}))
    with pytest.raises(Refusal, match="format 99"):
        learnlab.load(run.path)
