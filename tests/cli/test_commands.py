import json
import subprocess
import sys

import hydra
import numpy as np
import pandas as pd
import pytest
from hydra.types import RunMode
from omegaconf import OmegaConf
from sklearn.datasets import load_digits
from support import SMALL, at_full_speed, command, process

import learnlab
from learnlab._system.files import CONF, write_table
from learnlab.config.arguments import parse_arguments
from learnlab.config.components import parse
from learnlab.config.composition import Specs, grid, plain, sweep_specs, task_overrides
from learnlab.config.defaults import resolve_defaults


@pytest.mark.long
def test_train_with_defaults_then_predict(tmp_path):
    result = process("train")
    (folder,) = tmp_path.glob("outputs/*/*")
    assert result.returncode == 0
    assert f"Run folder: {folder}" in result.stdout
    assert "step 300/300" in result.stderr
    assert "\x1b" not in result.stdout + result.stderr
    assert json.loads((folder / "run.json").read_text())["metrics"]["test_accuracy"] > 0.96

    digits = load_digits()
    np.savetxt("données (1).csv", digits.data, fmt="%d", delimiter=",")
    assert command(["predict", f"run={folder}", "input=données (1).csv", "output=out/p.csv"]).returncode == 0
    assert np.mean(pd.read_csv("out/p.csv")["prediction"] == digits.target) > 0.99


@pytest.mark.long
def test_the_main_job(mnist):
    run = at_full_speed("optimizer=acc_sgd dataset=mnist")
    assert run.record["problem"]["examples"] == {"train": 54_000, "val": 6_000, "test": 10_000}
    assert run.results["test_accuracy"] >= 0.978


def test_divergence_fails_a_run_and_not_a_sweep(tmp_path):
    line = "train dataset=quadratic optimizer=sgd"
    alone = command(f"{line} optimizer.lr=100")
    assert (alone.returncode, "diverged" in alone.stderr, "Traceback" in alone.stderr) == (1, True, False)
    sweep = command(f"{line} optimizer.lr=0.1,1,100 -m seed=0,1 hydra.sweep.dir=sweep")
    assert sweep.returncode == 0
    assert "4 finished, 2 diverged" in sweep.stdout
    assert "Best mean over seeds: optimizer.lr=1," in sweep.stdout
    assert (tmp_path / "sweep/curves.png").is_file()


@pytest.mark.parametrize(
    "plugins",
    [
        "hydra/launcher=basic",
        "hydra/sweeper=basic hydra.sweeper.max_batch_size=1",
        "hydra/sweeper=basic hydra/launcher=basic",
    ],
)
def test_hydras_own_launcher_and_sweeper(train, plugins):
    line = "-m dataset=quadratic train.steps=5 train.width=1 optimizer.c=0.1,0.2"
    result = command(f"train {line} {plugins} hydra.sweep.dir=sweep")
    assert result.returncode == 0, result.stderr
    summary = pd.read_csv("sweep/summary.csv")
    assert summary["gap"].tolist() == [run.results["gap"] for run in train(line)]


def test_patched_configs_equal_those_that_hydra_composes():
    line = (
        "-m optimizer=adam,adamw optimizer.b1=0.5,0.8 model.hidden=[4],[5,6] regularizer=[l2] "
        "regularizer.l2.weight=${optimizer.b1} seed=${hydra:job.num} "
        "hydra.sweep.subdir=${hydra.job.override_dirname}"
    )
    arguments = parse_arguments(line.split())
    loader = arguments.loader()
    master = loader.load_configuration("train", arguments.overrides, RunMode.MULTIRUN)
    jobs = grid(loader, task_overrides(master.hydra))
    requests = sweep_specs(loader, master, jobs, 0)
    assert len(requests) == 8
    for number, (job, request) in enumerate(zip(jobs, requests, strict=True)):
        assert request.config == Specs(arguments).composed([*job, f"seed={number}"]).config
        assert f"optimizer.b1={request.config['optimizer']['b1']}" in request.path.name


def test_help_cfg_and_list_do_not_import_jax():
    for words in (["--help"], ["train", "--help"], ["train", "--cfg", "job", "optimizer=adam"], ["list"]):
        result = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "learnlab", *words], capture_output=True, text=True
        )
        assert result.returncode == 0
        assert "optimizer" in result.stdout
        assert " jax\n" not in result.stderr


def test_list_describes_every_option_and_a_users_option_wins(tmp_path):
    (tmp_path / "mine/optimizer").mkdir(parents=True)
    (tmp_path / "mine/optimizer/sgd.yaml").write_text(
        "# Mine.\n_target_: learnlab.optimizers.first_order.sgd.Sgd\nlr: 0.25\n"
    )
    lines = dict(
        line.split(maxsplit=1) for line in command("list --config-dir mine").stdout.splitlines() if line
    )
    assert set(lines) == {f"{path.parent.name}={path.stem}" for path in CONF.glob("*/*.yaml")}
    assert lines["optimizer=sgd"] == "Mine."
    assert "lr: 0.25" in command("train --config-dir mine optimizer=sgd --cfg job").stdout


@pytest.mark.parametrize(
    ("typed", "offered"), [("tr", "train"), ("train optimizer=ad", "optimizer=adamw"), ("resume ru", "run=")]
)
def test_tab_completion(typed, offered):
    assert offered in command("-sc query=bash", COMP_LINE=f"learnlab {typed}").stdout.split()


@pytest.mark.parametrize("name", [path.stem for path in CONF.glob("experiment/*.yaml")])
def test_every_preset_is_a_valid_config(name):
    config = parse_arguments([]).loader().load_configuration("train", [f"experiment={name}"], RunMode.RUN)
    if OmegaConf.is_missing(config.dataset, "path"):
        config.dataset.path = "."
    assert parse(resolve_defaults(plain(config), [], {})).objective.dataset is not None


def test_python_leaves_a_callers_hydra_alone(train):
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        assert isinstance(train(f"{SMALL} train.steps=1"), learnlab.Run)
        assert hydra.compose("resume").trust is False


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    write_table(tmp_path / "t.csv", pd.DataFrame({"=name": ["=1+1", "@x", "-2+3", "-1", "plain"]}))
    assert (tmp_path / "t.csv").read_text().split() == ["'=name", "'=1+1", "'@x", "'-2+3", "-1", "plain"]
