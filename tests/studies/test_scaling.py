"""`learnlab scale`, on ladders of small MLPs and on the stored results of ladder=quick and ladder=small."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from support import TUTORIAL, command, process, trained

import learnlab
from learnlab._system.files import CONF
from learnlab.api import scale
from learnlab.config.arguments import parse_arguments
from learnlab.optimizers.preconditioned.muon import Muon

ROOT = Path(__file__).parents[2]
DATA = "dataset=teacher dataset.rows=12000 dataset.dim=6 dataset.units=12 dataset.validation=0.05"
RUNGS = {name: [f"model.hidden=[{name[1:]},{name[1:]}]", "train.steps=160"] for name in ("w12", "w24", "w48")}
CHEAP = "--config-dir conf ladder=toy seeds=2 budget=8"
SKIP = """
import optax

def skip(learning_rate):
    return optax.conditionally_mask(optax.adam(learning_rate), lambda step: step % 2 == 0)

SEARCH = {"learning_rate": {"low": 1e-3, "high": 0.3}}
"""


def write_ladder(rungs=2, **more):
    ladder = {
        "overrides": [*DATA.split(), "train.batch_size=16", "train.eval_examples=16"],
        "rungs": dict(list(RUNGS.items())[:rungs]) if isinstance(rungs, int) else rungs,
        "lengths": [0.25, 0.5, 2],
        "methods": {"adam": ["optimizer=adam", "optimizer.b1=0.9", "optimizer.b2=0.999"]},
    }
    Path("conf/ladder").mkdir(parents=True, exist_ok=True)
    Path("conf/ladder/toy.yaml").write_text(json.dumps(ladder | more))
    Path("skip.py").write_text(SKIP)


def scaled(line, folder="s"):
    result = command(f"scale {CHEAP} reference=adam {line} hydra.run.dir={folder}")
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.long
def test_it_finds_a_known_speedup_and_grows_resumes_and_reports():
    write_ladder()
    result = scaled("optimizers=[skip.py]")
    unmet = command(f"{' '.join(result.args[1:])} require=better")
    assert unmet.returncode == 3 and "skip against adam on w12: " in unmet.stderr
    assert json.loads(Path("s/verdict.json").read_text())["verdicts"][-1]["speedup"] < 1
    assert "FLOPs to train: roughly" in result.stderr.splitlines()[0]
    assert "a forecast takes three rungs" in result.stdout
    # Both rungs have the same steps, which is said before they are trained, and beside the trend.
    assert "is mixed with one in length. To keep the first rung's, give them 2560, " in result.stderr
    assert "but size and length are mixed" in " ".join(result.stdout.split())
    before, first = trained("s"), learnlab.load("s")

    write_ladder(3)
    result = scaled("optimizers=[skip.py]")
    assert before.items() <= trained("s").items()
    assert all("w48" in path.parts for path in trained("s").keys() - before.keys())
    table, trends = learnlab.load("s"), pd.read_csv("s/trends.csv", index_col="method")
    pd.testing.assert_frame_equal(table[table["rung"] != "w48"].reset_index(drop=True), first)
    skip = table[table["method"] == "skip"]
    assert 0.4 < skip["speedup"].median() < 0.65  # one of two small searches may go badly
    assert (skip["speedup_low"] < 0.5).all() and (skip["speedup_high"] > 0.5).all()
    assert set(trends["coordinate_check"]) == {"passed"} and trends["forecast_loss"].notna().all()
    assert (trends["forecast_size"] <= 10 * table["parameters"].max()).all()
    assert "skip: its speed-up over adam is" in result.stdout

    # Every run is whole, under muP from the first rung, and confirms on a seed that tuning never saw.
    tuning_seeds = set(learnlab.load("s/workloads/w12/tuning/adam")["seed"])
    for row in pd.read_csv("s/repeats.csv").itertuples():
        run = learnlab.load(Path("s", row.run))
        assert run.record["resolved"]["schedule.steps"] == run.record["step"] == row.length * 160
        assert run.config.train.base_width == 12 and run.results["test_loss"] == pytest.approx(row.loss)
        assert tuning_seeds and row.seed not in tuning_seeds

    shutil.rmtree("s/workloads/w48/final/skip/0")
    Path("s/scaling.csv").unlink()
    again = learnlab.resume("s", trust=True, quiet=True)
    pd.testing.assert_frame_equal(again[["loss", "speedup"]], table[["loss", "speedup"]])
    assert command("report run=s").returncode == 0
    assert {path.stem for path in Path("s/report").glob("*.pdf")} == {
        "speedup",
        "compute",
        "transfer",
        "coordinates",
    }
    assert "skip: its speed-up over adam is" in Path("s/report.html").read_text()


@pytest.mark.long
def test_bad_transfer_is_corrected_and_a_failed_coordinate_check_is_in_the_verdict():
    """Under the standard parameterization, Adam's best learning rate falls with the width."""
    write_ladder(
        {"narrow": RUNGS["w12"], "wide": ["model.hidden=[256,256]", "train.steps=160"]}, lengths=[0.5]
    )
    Path("skip.py").write_text(SKIP.replace("0.3}", '0.3, "expands": ["low", "high"]}'))
    result = scaled("optimizers=[skip.py] train.parameterization=standard")
    wide = learnlab.load("s").query("rung == 'wide'")
    assert (wide["lr_factor"] < 1).all() and wide["verdict"].str.endswith("coordinate check failed").all()
    assert "coordinate check FAILED" in " ".join(result.stdout.split())
    for _, tests in pd.read_csv("s/transfer.csv").groupby(["method", "rung", "length", "search"]):
        assert tests["loss"].idxmin() not in tests.index[[0, -1]]


@pytest.mark.long
def test_a_batch_ladder_gives_each_method_a_critical_batch_size():
    overrides = [*DATA.split(), "dataset.rows=24000", "train.eval_examples=16", "model.hidden=[12,12]"]
    rungs = {f"b{size}": [f"train.batch_size={size}", f"train.steps={1920 // size}"] for size in (8, 48)}
    write_ladder(rungs, overrides=overrides, lengths=[0.3, 3, 10])
    assert "critical batch size" in scaled("optimizers=[skip.py]").stdout
    trends, repeats = pd.read_csv("s/trends.csv", index_col="method"), pd.read_csv("s/repeats.csv")
    assert set(repeats.groupby("method")["length"].nunique()) == {4}
    assert 0 < trends["critical_batch_size"]["adam"] < 200 and set(trends["axis"]) == {"batch_size"}


@pytest.mark.long
def test_stored_results_give_the_same_table_and_train_nothing():
    methods = {"adamw": ["optimizer=adamw"], "sgd": ["optimizer=sgd"]}
    write_ladder(methods=methods, seeds=2, budget=12, lengths=[0.5])
    learnlab.scale(["--config-dir", "conf", "ladder=toy", "hydra.run.dir=trained"], quiet=True)
    learnlab.export("trained", "published", name="copy")
    table = learnlab.scale(["--config-dir", "published", "ladder=copy", "hydra.run.dir=s"], quiet=True)
    columns = ["method", "rung", "loss", "speedup", "settings", "verdict", "logit_change"]
    pd.testing.assert_frame_equal(table[columns], learnlab.load("trained")[columns], rtol=1e-3)
    assert not trained("s") and table["wall_speedup"].notna().all()


@pytest.mark.long
def test_the_small_ladders_stored_results_hold_and_are_those_set_against_marins(mnist):
    table = learnlab.scale(["ladder=small", "hydra.run.dir=s"], quiet=True)
    assert not trained("s") and list(table["tokens_per_parameter"]) == pytest.approx([20] * 28, rel=0.01)
    assert (table.query("method == 'muon'")["verdict"] == "better").all()
    assert set(pd.read_csv("s/trends.csv")["coordinate_check"]) == {"passed"}
    kept = learnlab.scale([f"results={ROOT}/scripts/marin/runs.csv", "hydra.run.dir=t"], quiet=True)
    columns = ["loss", "speedup", "speedup_low", "speedup_high"]
    stored, kept = (own.set_index(["method", "rung"])[columns] for own in (table, kept))
    pd.testing.assert_frame_equal(stored, kept.loc[stored.index], rtol=0.01)


def test_the_quick_ladder_is_the_small_ones_lower_rungs():
    quick, small = (yaml.safe_load((CONF / f"ladder/{name}.yaml").read_text()) for name in ("quick", "small"))
    del small["rungs"]["w64"]
    runs, more = (pd.read_csv(CONF / f"ladder/{name}/runs.csv") for name in ("quick", "small"))
    assert quick == small and runs.equals(more[more["workload"] != "w64"])


@pytest.mark.long
def test_the_agreement_with_marin_is_as_the_manual_says(marin):
    script = runpy.run_path(ROOT / "scripts/marin/agreement.py")
    found = script["agreement"](script["speedups"](script["RUNS"]), script["speedups"](marin))
    page = (ROOT / "docs/scaling.md").read_text()
    for (ladder, group), (count, correlation, error) in found.iterrows():
        assert f"| `{ladder}` | {count:.0f}, {group} | {correlation:.2f} | {error:.2f} |" in page


@pytest.mark.long
def test_a_ladder_of_lengths_says_how_a_speedup_changes_as_the_run_grows():
    rungs = {f"s{steps}": [RUNGS["w12"][0], f"train.steps={steps}"] for steps in (80, 320)}
    write_ladder(rungs)
    output = " ".join(scaled("optimizers=[skip.py]").stdout.split())
    trends = pd.read_csv("s/trends.csv")
    assert set(trends["axis"]) == {"tokens"} and not trends["mixed_with_length"].any()
    assert "tokens per parameter." in output and "mixed" not in output
    assert 0.3 < learnlab.load("s").query("method == 'skip'")["speedup"].prod() ** 0.5 < 0.8


@pytest.mark.slow
def test_an_optimizer_climbs_the_quick_ladder_alone(mnist):
    result = process(f"scale optimizers=[{TUTORIAL}/mine.py] ladder=quick hydra.run.dir=s", timeout=3600)
    assert result.returncode == 0 and {path.parts[-3] for path in trained("s")} == {"mine"}
    assert learnlab.load("s").query("method == 'mine'")["speedup"].between(0.5, 2).all()


@pytest.mark.parametrize(
    ("ladder", "line", "message"),
    [
        ({"rungs": 1}, "", "two or more rungs"),
        ({"rungs": {"b": RUNGS["w24"], "a": RUNGS["w12"]}}, "", "rungs must grow"),
        ({"lengths": [100]}, "", "no token twice"),
        ({"rung": 1}, "", "ladder.rung is not a setting"),
        ({"rungs": {"a": RUNGS["w12"], "b": [*RUNGS["w24"], "dataset.dim=7"]}}, "", "the same data"),
        ({}, "+methods.adam.train.steps=5", "leave the run's length"),
        ({}, "train.keep=best", "after its own decay"),
        ({}, "model.width=8", "write ++model.width"),
    ],
)
def test_a_ladder_that_would_mislead_is_refused_before_anything_is_written(ladder, line, message):
    write_ladder(**ladder)
    result = command(f"scale {CHEAP} reference=adam optimizers=[sgd] {line} hydra.run.dir=s")
    assert result.returncode and message in result.stderr and not Path("s").exists()


@pytest.mark.long
def test_a_sweep_over_width_and_learning_rate_draws_a_line_a_width():
    line = "train -m model.hidden=[8],[16] optimizer=sgd optimizer.lr=0.01,0.1 train.steps=5 hydra.run.dir=s"
    assert command(line).returncode == command("report run=s").returncode == 0
    assert Path("s/report/transfer.svg").read_text().count("<!-- width [") == 2


@pytest.mark.long
def test_a_method_with_its_own_batch_size_is_measured_by_its_tokens_and_its_seconds():
    adam = ["optimizer=adam", "optimizer.b1=0.9", "optimizer.b2=0.999"]
    write_ladder(
        methods={"adam": adam, "halved": [*adam, "train.batch_size=8"]}, lengths=[0.125, 0.25, 0.5, 2]
    )
    scaled("")
    table, repeats = learnlab.load("s").set_index(["method", "rung"]), pd.read_csv("s/repeats.csv")
    own, reference = table.loc["halved", "w12"], table.loc["adam", "w12"]
    assert own["tokens"] == reference["tokens"] / 2
    # The reference reaches the method's loss after speedup * tokens, between two of its own lengths.
    curve = repeats.query("method == 'adam' and rung == 'w12'").groupby("tokens")["loss"].mean()
    reached = np.exp(np.interp(-np.log(own["loss"]), -np.log(curve), np.log(curve.index)))
    assert own["speedup"] * own["tokens"] == pytest.approx(reached, rel=0.25)
    seconds = own["speedup"] * own["tokens"] / 16 * reference["step_seconds"]
    assert own["wall_speedup"] == pytest.approx(seconds / (160 * own["step_seconds"]))


def test_a_method_whose_model_never_grows_is_refused():
    write_ladder(methods={"adam": ["optimizer=adam"], "fixed": ["optimizer=adam", "model.hidden=[48,48]"]})
    refused = command(f"scale {CHEAP} reference=adam")
    assert refused.returncode == 2 and "For fixed: A ladder's rungs must grow" in refused.stderr


@pytest.mark.long
def test_stored_results_notice_a_changed_rule_for_mup(mnist, monkeypatch):
    monkeypatch.setattr(Muon, "update_gain", lambda self, role, fan_in, fan_out: (fan_in * fan_out) ** 0.5)
    arguments = parse_arguments(["ladder=quick", "~ladder.rungs.w24"])
    study = scale.planned(arguments.compose("scale", arguments.overrides))
    assert any(
        "muon on w32" in line and "rule for muP has changed" in line for line in study.store.explanations()
    )
