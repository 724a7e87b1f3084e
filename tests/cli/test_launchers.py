import contextlib
import json
import shlex
import sqlite3
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
import yaml
from support import LEARNLAB, SMALL, TINY_MODEL, assert_identical, process, write_words

import learnlab
from learnlab.api import launch

LOCAL = "hydra/launcher=submitit_local"


def sizes_of_jobs(folder):
    return sorted(len(json.loads(path.read_text())) for path in Path(folder).glob(".jobs/*/*.json"))


@pytest.mark.long
def test_a_launcher_gets_groups_of_trials(train):
    line = f"-m {SMALL} train.steps=6 seed=range(3) train.per_job=2"
    result = process(["train", *line.split(), LOCAL, "hydra.sweep.dir=mes résultats"])
    assert result.returncode == 0, result.stderr
    assert sizes_of_jobs("mes résultats") == [1, 2]
    assert pd.read_csv("mes résultats/summary.csv")["status"].tolist() == ["finished"] * 3
    for number, expected in enumerate(train(line)):
        assert_identical(learnlab.load(f"mes résultats/{number}"), expected)


@pytest.mark.long
def test_a_lost_job_ends_the_command_with_the_one_that_resumes():
    words = [*LEARNLAB, "train", "-m", "dataset=quadratic", "seed=0,1", LOCAL, "hydra.sweep.dir=sweep"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as driver:
        while not any(log.stat().st_size for log in Path("sweep").glob(".jobs/*/.submitit/*/*_log.out")):
            assert driver.poll() is None
            time.sleep(0.05)
        for child in psutil.Process(driver.pid).children(recursive=True):
            child.kill()
        *_, advice, cause = driver.communicate()[1].splitlines()
    assert driver.returncode == 1
    assert cause.startswith("learnlab: A job did not finish")
    assert shlex.split(advice) == ["learnlab", "resume", f"run={Path('sweep').absolute()}", LOCAL]
    assert pd.read_csv("sweep/summary.csv")["status"].tolist() == ["interrupted"] * 2


def test_the_size_of_a_job_means_nothing_without_a_launcher(train, caplog):
    train("-m dataset=quadratic seed=0,1 train.per_job=1")
    assert caplog.text.count("train.per_job has no effect") == 1


@pytest.mark.long
def test_a_comparison_goes_through_a_launcher():
    line = "optimizers=[sgd,gd] +methods.gd.optimizer.lr=0.1 dataset=quadratic train.steps=9 budget=2 seeds=2"
    sent = learnlab.compare([*line.split(), LOCAL, "hydra.run.dir=sent"], quiet=True)
    assert sizes_of_jobs("sent") == [2, 4, 6, 8]  # pilots, confirming, tuning, and the further seeds
    pd.testing.assert_frame_equal(sent, learnlab.compare(line.split(), quiet=True))


@pytest.mark.long
def test_optuna_searches_and_leaves_an_ordinary_sweep():
    search = (
        "hydra/sweeper=optuna hydra.sweeper.n_trials=6 hydra.sweeper.n_jobs=3 hydra.sweeper.sampler.seed=0"
    )
    line = "-m dataset=quadratic optimizer=sgd optimizer.lr=tag(log,interval(0.01,100)) hydra.sweep.dir=sweep"
    result = process(f"train {line} {search}")
    assert result.returncode == 0, result.stderr
    summary = pd.read_csv("sweep/summary.csv")
    assert (len(summary), set(summary["status"])) == (6, {"finished", "diverged"})
    best = yaml.safe_load(Path("sweep/optimization_results.yaml").read_text())
    assert best["best_value"] == summary["objective"].min()


@pytest.mark.long
@pytest.mark.parametrize("direction", ["minimize", "maximize"])
@pytest.mark.parametrize("data", [SMALL, f"dataset=corpus dataset.path=words.txt {TINY_MODEL}"])
def test_optuna_seeks_the_trial_that_the_sweep_ranks_first(direction, data):
    write_words("words.txt")
    search = f"hydra/sweeper=optuna hydra.sweeper.direction={direction} hydra.sweeper.sampler.seed=0"
    search += " hydra.sweeper.n_trials=4 hydra.sweeper.n_jobs=4 optimizer.lr=tag(log,interval(1e-5,0.03))"
    result = process(f"train -m {data} optimizer=adam train.steps=20 {search} hydra.sweep.dir=sweep")
    assert result.returncode == 0, result.stderr
    summary = pd.read_csv("sweep/summary.csv")
    best = summary["val_accuracy"].idxmax() if data == SMALL else summary["val_loss"].idxmin()
    found = yaml.safe_load(Path("sweep/optimization_results.yaml").read_text())["best_params"]
    assert found["optimizer.lr"] == pytest.approx(summary["optimizer.lr"][best])


@pytest.mark.long
def test_optuna_keeps_its_study_in_a_database():
    search = "hydra/sweeper=optuna hydra.sweeper.n_trials=2 hydra.sweeper.storage=sqlite:///study.db"
    result = process(f"train -m dataset=quadratic optimizer=sgd optimizer.lr=interval(0.01,0.1) {search}")
    assert result.returncode == 0, result.stderr
    with contextlib.closing(sqlite3.connect("study.db")) as database:
        assert database.execute("SELECT state FROM trials").fetchall() == [("COMPLETE",)] * 2


@pytest.mark.long
@pytest.mark.parametrize(("asked", "shares"), [("null", ["4", "5", "6", "7"]), (2, ["4,5", "6,7"])])
def test_local_jobs_are_no_more_than_the_gpus_and_each_has_its_own(train, monkeypatch, asked, shares):
    """The command is told that it has GPUs. Its jobs train on the CPU, and note which they were given."""
    monkeypatch.setattr(
        launch, "device", SimpleNamespace(is_gpu=lambda: True, visible_gpus=lambda: list("4567"))
    )
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    Path("noting.py").write_text(
        "import os, optax\n\ndef noting(lr=0.1):\n"
        "    os.makedirs(f'given/{os.environ.get(\"CUDA_VISIBLE_DEVICES\")}', exist_ok=True)\n"
        "    return optax.sgd(lr)\n"
    )
    line = "-m dataset=quadratic optimizer=noting.py train.steps=2 seed=range(5) train.per_job=1"
    runs = train(f"{line} {LOCAL} hydra.launcher.gpus_per_node={asked}", Path("sweep").absolute())
    assert [run.status for run in runs] == ["finished"] * 5 and len(sizes_of_jobs("sweep")) == len(shares)
    assert {path.name for path in Path("given").iterdir()} - {"None"} == set(shares)
