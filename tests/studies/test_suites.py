"""Suites: stored baselines give what training them gives, and are used only while they hold."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import optax
import pandas as pd
import pytest
import yaml
from support import LEARNLAB, command, process, trained

import learnlab
from learnlab._system.files import CONF
from learnlab.api.compare import planned
from learnlab.config.arguments import parse_arguments
from learnlab.data.builtin.digits import Digits
from learnlab.data.synthetic.teacher import Teacher
from learnlab.engine.compile import program
from learnlab.errors import Refusal
from learnlab.studies.statistics import TIE
from learnlab.studies.store.files import StoredResults

REMAKE = "Make the stored results again, as docs/reference/suites.md says"
SMALL = ["train.steps=20", "train.batch_size=16", "dataset.limit=64"]
TINY = {
    "methods": {
        "sgd": ["optimizer=sgd", "optimizer.search.lr.high=1000"],  # some of its runs diverge
        "adamw": ["optimizer=adamw"],
    },
    "workloads": {
        "digits": {"overrides": ["model=linear", *SMALL], "metric": "accuracy", "target": 0.4},
        "teacher": ["dataset=teacher", "dataset.rows=200", "dataset.dim=4", "model=linear", *SMALL],
    },
    "seeds": 2,
    "budget": 9,
}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A config folder with a small suite and its stored results, beside the comparison that made them."""
    root = tmp_path_factory.mktemp("suite")
    for group in ("suite", "optimizer"):
        (root / "conf" / group).mkdir(parents=True)
    (root / "conf/suite/tiny.yaml").write_text(yaml.dump(TINY, sort_keys=False))
    shutil.copy(CONF / "optimizer/adamw.yaml", root / "conf/optimizer/mine.yaml")
    words = ["suite=tiny", "--config-dir", str(root / "conf"), f"hydra.run.dir={root / 'trained'}"]
    learnlab.compare(words, quiet=True)
    learnlab.export(root / "trained", root / "conf")
    return root


@pytest.fixture
def tiny(made):
    shutil.copytree(made / "conf", "conf")
    return "suite=tiny --config-dir conf"


def checked(line):
    arguments = parse_arguments([*line.split(), "hydra.run.dir=unused"])
    return planned(arguments.compose("compare", arguments.overrides))


def trained_in(folder):
    """The methods that have a run there."""
    return {path.parts[-1] if "pilot" in path.parts else path.parts[-2] for path in trained(folder)}


def assert_same_tables(folder, expected):
    for name in ("comparison", "repeats", "budgets", "overall"):
        one, other = (pd.read_csv(Path(place) / f"{name}.csv") for place in (folder, expected))
        shared = [
            column for column in one if column not in ("run", "stored_run", "timed", "seconds_to_target")
        ]
        pd.testing.assert_frame_equal(one[shared], other[shared], rtol=1e-3, atol=1e-5)


def needs(*datasets):
    root = os.environ.get("LEARNLAB_DATA_DIR", "")
    is_there = all(Path(root, name).is_dir() for name in datasets)
    return pytest.mark.skipif(not is_there, reason=f"LEARNLAB_DATA_DIR does not hold {datasets}")


@pytest.mark.parametrize(
    "workloads",
    [
        "quick_convex,quick_regression",
        pytest.param("quick_mlp,quick_cnn,quick_transformer", marks=needs("mnist", "tiny_shakespeare")),
    ],
)
def test_the_quick_suites_results_still_hold(workloads):
    comparison = checked(f"suite=quick workloads=[{workloads}]")
    assert comparison.store.explanations() == [], REMAKE
    assert comparison.trials == 0 and len(comparison.plan.extent.methods) >= 8


@pytest.mark.long
@needs("mnist", "tiny_shakespeare")
def test_the_diverse_suites_results_still_hold():
    table = learnlab.compare(["suite=diverse", "hydra.run.dir=ranked"], quiet=True)
    assert trained_in("ranked") == set(), REMAKE
    assert set(table["at_edge"]) == set(table["undersampled"]) == {""}
    tuned = table[table["method"] == "muon"].set_index("workload")["tuned"]
    assert "adam_lr" in tuned["vit"] and "adam_lr" not in tuned["lora"]  # a LoRA has only matrices
    assert (
        table.set_index(["workload", "method"])["collapsed"]["lora", "acc_sgd"] == 1
    )  # as when it was trained
    reached = table.groupby("workload")["grad_evals_to_target"].count()
    assert len(reached) == 6 and reached.between(4, 5).all()


@pytest.mark.long
def test_stored_results_give_the_tables_of_their_runs(tiny, made):
    result = command(f"compare {tiny} hydra.run.dir=ranked")
    assert result.returncode == 0 and "Stored results stand in for sgd, adamw" in result.stderr
    assert trained_in("ranked") == set() and trained_in(made / "trained") == {"sgd", "adamw"}
    assert_same_tables("ranked", made / "trained")
    assert pd.read_csv("ranked/comparison.csv")["tuning_diverged"].sum() > 0

    # Only the method that is added is trained, and a copy of a baseline is not told apart from it.
    result = command(f"compare {tiny} optimizers=[mine,adamw] hydra.run.dir=ranked")
    assert trained_in("ranked") == {"mine"}
    assert "By overall score, mine ranks" in result.stdout
    table, repeats = pd.read_csv("ranked/comparison.csv"), pd.read_csv("ranked/repeats.csv")
    assert list(table["verdict"][table["method"] == "adamw"]) == [TIE, TIE]
    scores = repeats.pivot(index=["workload", "repeat"], columns="method", values="score")
    np.testing.assert_allclose(scores["mine"], scores["adamw"], rtol=1e-4)
    copy = table[(table["method"] == "adamw") & (table["workload"] == "teacher")].iloc[0]
    assert copy["ratio_low"] < 0.999 < 1.001 < copy["ratio_high"]  # a steady error of rounding is no verdict
    timings = pd.read_csv("ranked/timings.csv")
    assert (timings["step_seconds"] > 0).all() and set(timings["method"][~timings["stored"]]) == {"mine"}
    assert "step time" in result.stdout and "tuning gain" in result.stdout
    assert not repeats["timed"].any() and repeats["seconds_to_target"].isna().all()


@pytest.mark.long
def test_a_folder_keeps_the_stored_results_that_it_used(tiny):
    command(f"compare {tiny} optimizers=[mine] hydra.run.dir=ranked")
    shutil.rmtree("conf/suite")
    before = Path("ranked/comparison.csv").read_text()
    Path("ranked/comparison.csv").unlink()
    learnlab.resume("ranked", quiet=True)
    assert Path("ranked/comparison.csv").read_text() == before and trained_in("ranked") == {"mine"}
    assert set(learnlab.evaluate("ranked", ["analysis=accuracy"], quiet=True)["method"]) == {"mine"}


@pytest.mark.long
def test_a_change_of_config_or_protocol_is_named(tiny):
    changes = {
        "+methods.adamw.optimizer.eps=1e-6": "adamw are trained here, since the stored results do not hold: "
        "optimizer.eps is 1e-08 there and 1e-06 here",
        "train.batch_size=8": "sgd, adamw are trained here, since the stored results do not hold: train.b",
        "metric=loss": "metric is accuracy there and loss here",
        "workloads=[digits_mlp]": "they lack that workload",
        "budget=4": "sgd, adamw are trained here where the stored results lack them: budget is 9 there and 4",
        "tuner=random": "tuner is adaptive there and random here",
        "seconds=0.1": "since seconds are compared",
        "seeds=3": "seeds is 2 there and 3 here",
        "seed=7": "seed is 0 there and 7 here",
        "+methods.sgd.optimizer.search.lr.low=0.1": "the range of optimizer.lr differs",
        "retrain=true": "since retrain=true",
    }
    for change, reason in changes.items():
        comparison = checked(f"{tiny} {change}")
        assert comparison.trials > 0 and reason in comparison.store.explanations()[0], change
    assert checked(f"{tiny} target=0.5 level=0.9 reference=sgd").trials == 0


@pytest.mark.long
def test_a_change_of_code_or_data_is_named(tiny, made):
    with pytest.MonkeyPatch.context() as patch:
        scale_by_adam = optax.scale_by_adam
        patch.setattr(optax, "scale_by_adam", lambda b1, *args: scale_by_adam(b1 / 2, *args))
        program.cache_clear()
        assert checked(tiny).store.explanations() == [
            "The runs of adamw are trained here, since the stored results do not hold: the method gives "
            "other "
            "scores on a toy problem, so its code or a library has changed."
        ]
        with pytest.raises(Refusal, match=r"For adamw on digits: .* and now reaches"):
            learnlab.export(made / "trained", "conf")
    program.cache_clear()
    with pytest.MonkeyPatch.context() as patch:
        digits, labels = Digits.read(None), Teacher.labels
        reversed_rows = digits._replace(train=digits.train._make(part[::-1] for part in digits.train))
        patch.setattr(Digits, "read", lambda self: reversed_rows)
        patch.setattr(Teacher, "labels", lambda self, values: (1.01 * labels(self, values)[0], "regression"))
        first, second = checked(tiny).store.explanations()
        assert "on digits" in first and "the data differs" in first
        assert "on teacher" in second and "a few steps of SGD on the workload give other scores" in second


@pytest.mark.long
def test_results_of_format_1_keep_their_tuner_and_train_nothing():
    shutil.copytree(Path(__file__).parents[1] / "runs/format_2/conf", "conf")
    table = learnlab.compare(["suite=old", "--config-dir", "conf", "hydra.run.dir=ranked"], quiet=True)
    expected = pd.read_csv("conf/comparison.csv")
    assert trained_in("ranked") == set() and list(table["settings"]) == list(expected["settings"])
    np.testing.assert_allclose(table["mean"], expected["mean"], rtol=1e-4)


@pytest.mark.long
def test_a_changed_table_is_refused(tiny):
    runs = Path("conf/suite/tiny/runs.csv")
    runs.write_text(runs.read_text().replace(",0.", ",1.", 1))
    with pytest.raises(Refusal, match=r"runs\.csv is damaged"):
        checked(tiny)


@pytest.mark.long
def test_a_larger_protocol_trains_only_what_it_adds(tiny):
    for folder, more in (("grown", ""), ("whole", "retrain=true")):
        assert command(f"compare {tiny} seeds=3 {more} hydra.run.dir={folder}").returncode == 0
    assert_same_tables("grown", "whole")
    assert len(trained("grown")) == 2 * 2 * (9 + 3)
    assert command("report run=grown").returncode == 0


@pytest.mark.long
def test_a_report_draws_the_stored_baselines(tiny):
    command(f"compare {tiny} optimizers=[mine] hydra.run.dir=ranked")
    assert command("report run=ranked").returncode == 0
    page = Path("ranked/report.html").read_text()
    assert "Of sgd, adamw. They were made on" in page and "Stored results have no seconds" in page
    assert not Path("ranked/report/profile-seconds.svg").exists()
    assert "<!-- sgd -->" not in Path("ranked/report/digits/curves-seconds.svg").read_text()
    for name in ("curves-grad_evals", "sensitivity", "budget"):
        assert "<!-- sgd -->" in Path(f"ranked/report/digits/{name}.svg").read_text()
    commands = pd.read_csv("ranked/report/digits/comparison.csv").set_index("method")["command"]
    assert commands["sgd"].startswith("learnlab train")
    Path("ranked/stored/curves.csv").write_text("run\n")
    result = command("report run=ranked")
    assert result.returncode == 2 and "curves.csv is damaged" in result.stderr


@pytest.mark.long
def test_any_comparison_is_exported_as_a_suite(tiny):
    line = (
        "compare optimizers=[sgd,adam] dataset=quadratic train.epochs=30 budget=9 seeds=2 hydra.run.dir=made"
    )
    assert command(f"{line} +methods.adam.optimizer.b1=0.5").returncode == 0
    assert "Give the suite a name" in command("export run=made output=conf").stderr
    assert "defines another suite" in command("export run=made output=conf name=tiny").stderr
    for _ in range(2):  # its own file may be replaced
        assert command("export run=made output=conf name=mine").returncode == 0
    table = learnlab.compare(["suite=mine", "--config-dir", "conf", "hydra.run.dir=ranked"], quiet=True)
    columns = ["method", "mean", "settings", "fixed", "tuning_gain"]
    pd.testing.assert_frame_equal(table[columns], learnlab.load("made")[columns], rtol=1e-4)
    assert trained_in("ranked") == set()
    shutil.rmtree("made/final/sgd/0")
    assert "is not finished" in command("export run=made output=conf name=other").stderr
    assert not Path("conf/suite/other").exists()


@pytest.mark.slow
@needs("mnist", "tiny_shakespeare")
@pytest.mark.parametrize("workload", yaml.safe_load((CONF / "suite/quick.yaml").read_text())["workloads"])
def test_retrained_baselines_lie_within_the_stored_spread(workload):
    """Each one's first confirming run. Other rounding can send a run elsewhere in that spread."""
    stored, plan = StoredResults(CONF / "suite/quick"), checked(f"suite=quick workloads=[{workload}]").plan
    metric = "gap" if plan.workloads[0].metric == "gap" else "test_loss"
    for method in plan.methods:
        runs = [
            run for run in stored.runs_of(stored.baselines[workload, method.name]) if run.stage == "final"
        ]
        finished = [run for run in runs if metric in run.result.metrics]
        words = method.spec(finished[0].values).overrides
        result = process(
            ["train", *words, f"hydra.run.dir={method.name}"], env=os.environ | {"XLA_FLAGS": ""}
        )
        assert result.returncode == 0, result.stderr
        found = np.log(json.loads(Path(method.name, "run.json").read_text())["metrics"][metric])
        spread = np.log([run.result.metrics[metric] for run in finished])
        print(workload, method.name, np.exp([found, spread[0], spread.min(), spread.max()]))
        assert abs(found - spread[0]) <= 2 * spread.std(ddof=1), method.name


@pytest.mark.long
@needs("mnist", "tiny_shakespeare")
def test_the_quick_suites_ranges_and_targets_suit_its_baselines():
    table = learnlab.compare(["suite=quick", "hydra.run.dir=ranked"], quiet=True)
    assert trained_in("ranked") == set() and set(table["at_edge"]) == set(table["undersampled"]) == {""}
    shares = (table["grad_evals_to_target"] / table["grad_evals"]).groupby(table["workload"])
    assert shares.count().between(6, 9).all() and shares.median().between(0.5, 0.95).all()


@pytest.mark.slow
@needs("mnist", "tiny_shakespeare")
def test_a_renamed_adamw_is_ranked_as_adamw_is():
    Path("conf/optimizer").mkdir(parents=True)
    shutil.copy(CONF / "optimizer/adamw.yaml", "conf/optimizer/mine.yaml")
    line = "compare suite=quick optimizers=[mine] --config-dir conf hydra.run.dir=ranked"
    subprocess.run([*LEARNLAB, *line.split()], env=os.environ | {"XLA_FLAGS": ""}, check=True)
    assert trained_in("ranked") == {"mine"}
    for name in ("comparison", "overall"):
        table = pd.read_csv(f"ranked/{name}.csv")
        assert set(table["verdict"][table["method"] == "adamw"]) == {TIE}
