"""Folders that the first release wrote. Never make them again: later releases must read them as they are."""

import pkgutil
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from omegaconf import OmegaConf
from sklearn.datasets import load_digits
from support import flat

import learnlab
from learnlab._system.files import CONF
from learnlab.cli import predict, report
from learnlab.errors import Refusal
from learnlab.options import import_path
from learnlab.runs.migrations.configs import migrate_config

STORED = Path(__file__).parent / "format_1"
DIGITS = load_digits().data[:20]


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path / "stored")


@pytest.mark.parametrize("name", ["run", "sweep/1"])
@pytest.mark.long
def test_loads_predicts_and_resumes(stored, train, name):
    run = learnlab.load(stored / name)
    assert (run.record["format"], run.status, run.metrics["step"].iloc[-1]) == (1, "finished", 20)
    expected = np.loadtxt(stored / f"{name.partition('/')[0]}-scores.csv", delimiter=",")
    np.testing.assert_allclose(run.scores(DIGITS), expected, atol=1e-4)
    np.testing.assert_array_equal(run.predict(DIGITS), expected.argmax(axis=1))
    assert learnlab.evaluate(run, quiet=True).summary["accuracy"] == pytest.approx(
        run.results["test_accuracy"]
    )

    line = " ".join(yaml.safe_load((run.path / ".hydra/overrides.yaml").read_text()))
    assert learnlab.resume(run.path, quiet=True).results == run.results
    learnlab.resume(stored / name.partition("/")[0], steps=24, quiet=True)
    resumed, fresh = learnlab.load(run.path), train(f"{line} train.steps=24")
    assert resumed.metrics["seconds"][1] == run.metrics["seconds"][1]  # it did not begin again
    assert (resumed.record["format"], resumed.config.format) == (3, 4)
    np.testing.assert_allclose(resumed.metrics["objective"], fresh.metrics["objective"], rtol=1e-3)
    np.testing.assert_allclose(flat(resumed.params), flat(fresh.params), atol=1e-3)


@pytest.mark.long
def test_a_comparisons_plan_gives_its_table_again(stored):
    table = learnlab.load(stored / "comparison")
    again = learnlab.resume(stored / "comparison", quiet=True)
    assert again["verdict"].tolist() == table["verdict"].tolist()
    for name in ("mean", "difference_low", "difference_high", "grad_evals_to_target"):
        np.testing.assert_allclose(again[name], table[name], rtol=1e-3)
    assert again["settings"].tolist() == table["settings"].tolist()
    with pytest.raises(Refusal, match="format 1, which tuned fewer settings"):
        learnlab.compare(["optimizers=[sgd,adam]", f"hydra.run.dir={stored}/comparison"], quiet=True)


def test_each_class_of_the_first_release_becomes_one_that_conf_names():
    groups = [path.name for path in CONF.iterdir() if path.is_dir()]
    for target in (STORED / "targets.txt").read_text().split():
        if target.startswith("learnlab."):
            migrated = migrate_config({group: {"_target_": target} for group in groups})
            (group,) = [group for group in groups if migrated[group]["_target_"] != target]
            present = import_path(group, migrated[group]["_target_"])
            assert pkgutil.resolve_name(present).__name__ == target.rpartition(".")[2]


@pytest.mark.parametrize("group", ["model", "optimizer", "dataset", "loss", "schedule"])
def test_code_that_someone_elses_folder_names_is_never_imported(stored, tmp_path, monkeypatch, group):
    (tmp_path / "theirs.py").write_text("class Thing: pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    path = stored / "run/.hydra/config.yaml"
    config = yaml.safe_load(path.read_text())
    config[group]["_target_"] = "theirs.Thing"
    path.write_text(yaml.safe_dump(config))
    np.save("x.npy", DIGITS)

    def task(command, **keys):
        name = command.__name__.rpartition(".")[2]
        defaults = OmegaConf.load(learnlab._system.files.CONF / f"{name}.yaml")
        del defaults["defaults"], defaults["hydra"]
        command.task(OmegaConf.merge(defaults, {"run": str(stored / "run")} | keys))

    assert learnlab.load(stored / "run").params
    if group == "model":
        task(report)
        with pytest.raises(Refusal, match="trust=true"):
            task(predict, input="x.npy", output="y.csv")
    else:
        task(predict, input="x.npy", output="y.csv")
    for needs_all in (learnlab.evaluate, learnlab.resume):
        with pytest.raises(Refusal, match="trust=true"):
            needs_all(stored / "run")
    assert "theirs" not in sys.modules
