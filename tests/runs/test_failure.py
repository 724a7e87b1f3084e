"""A run that diverged or collapsed is never a result, on any dataset."""

import hashlib
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import log_loss, mean_squared_error
from support import SMALL, TINY_MODEL, command, trial_of, write_words

import learnlab
from learnlab._system.files import CONF

TEXT = f"dataset=corpus dataset.path=words.txt {TINY_MODEL} train.steps=60"


@pytest.fixture(autouse=True)
def words(offline_in_an_empty_folder):
    write_words("words.txt")


@pytest.mark.parametrize("lr", [3, 1])
def test_a_language_model_that_ends_far_above_its_start_has_diverged(lr):
    result = command(f"train {TEXT} optimizer.lr={lr} hydra.run.dir=run")
    losses = pd.read_csv("run/metrics.csv")["train_loss"]
    assert np.isfinite(losses).all() and losses.iloc[-1] > 2 * losses[0]
    assert (result.returncode, learnlab.load("run").status) == (1, "diverged")
    assert "Finished" not in result.stdout


def test_the_same_growth_is_divergence_on_a_built_in_objective(train):
    """Each step multiplies the objective by 4."""
    line = "dataset=quadratic dataset.eigenvalues=[1.0,1.0] dataset.noise=0 optimizer=sgd optimizer.lr=3"
    assert [train(f"{line} train.steps={steps}").status for steps in (1, 2)] == ["finished", "diverged"]


def test_the_progress_line_and_the_message_give_the_step_at_which_a_run_stopped():
    result = command(f"train {TEXT} optimizer.lr=1e12 train.steps=1000 train.eval_every=20 hydra.run.dir=run")
    step = learnlab.load("run").metrics["step"].iloc[-1]
    assert step < 1000 and "diverged. At step 2, the loss became NaN" in result.stderr
    assert re.findall(r"step (\d+)/1000", result.stderr)[-1] == str(step)


def test_a_dead_network_has_collapsed_and_keeps_its_folder_whole():
    result = command(f"train {SMALL} model.hidden=[4,4] optimizer=adam optimizer.lr=1 hydra.run.dir=run")
    run = learnlab.load("run")
    assert (result.returncode, run.status) == (1, "collapsed")
    assert "no better than always answering" in result.stderr and "smaller optimizer.lr" in result.stderr
    assert run.results["train_accuracy"] < 0.2 and len(run.predict(np.zeros((3, 64)))) == 3
    assert command("resume run=run").returncode == 1
    assert learnlab.load("run").record["seconds"] == run.record["seconds"]


def test_a_run_that_was_only_short_or_has_zero_for_its_optimum_has_finished(train):
    short = train(f"{TEXT} train.steps=2")
    assert short.status == "finished" and "always answering the token frequencies" in short.record["warning"]
    assert train(f"{TEXT} optimizer.lr=0.01").record["warning"] == ""
    lasso = train("model=linear optimizer=fista regularizer=l1 regularizer.l1.weight=9 train.epochs=5")
    assert (lasso.status, lasso.metrics["nonzeros"].iloc[-1]) == ("finished", 0)


def test_the_trivial_predictor_scores_as_scikit_learns(train):
    for line, dummy in (
        (SMALL, DummyClassifier()),
        ("dataset=least_squares dataset.validation=0.2", DummyRegressor()),
    ):
        data, trivial = trial_of(line).problem.data, train(f"{line} train.steps=2").record["trivial"]
        dummy.fit(data.train.y, data.train.y)
        if line == SMALL:
            expected = log_loss(data.val.y, dummy.predict_proba(data.val.y))
            assert trivial["val_accuracy"] == pytest.approx(dummy.score(data.val.y, data.val.y))
        else:
            expected = mean_squared_error(data.val.y, dummy.predict(data.val.y)) / 2
        assert trivial["val_loss"] == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("stream", ["false", "true"])
def test_a_texts_trivial_loss_is_the_entropy_of_its_tokens(train, stream):
    shares = pd.Series(list(Path("words.txt").read_text())).value_counts(normalize=True)
    run = train(f"{TEXT} train.steps=2 train.eval_examples=null train.stream={stream}")
    assert run.record["trivial"]["train_loss"] == pytest.approx(-(shares * np.log(shares)).sum(), rel=2e-3)


def test_a_sweep_ranks_no_failed_trial_and_fails_if_all_did():
    line = f"train -m {SMALL} model.hidden=[4,4] optimizer=adam"
    result = command(f"{line} optimizer.lr=1,1e-9 hydra.run.dir=some")
    assert pd.read_csv("some/summary.csv")["status"].tolist() == ["collapsed", "finished"]
    assert result.returncode == 0 and "Best trial by val_accuracy: 1" in result.stdout
    result = command(f"{line} optimizer.lr=1,1e30 hydra.run.dir=all")
    assert (result.returncode, "Best trial" in result.stdout) == (1, False)
    assert command("resume run=all").returncode == 1


@pytest.mark.long
def test_the_suites_collapsed_runs_are_counted_and_do_not_shield_their_methods():
    """One stored confirming run of each of two methods is made to end at the loss of a constant."""
    stored = shutil.copytree(CONF / "suite/quick", Path("conf/suite/quick"))
    runs, curves = pd.read_csv(stored / "runs.csv", dtype=str), pd.read_csv(stored / "curves.csv", dtype=str)
    finals = runs.query("workload == 'quick_regression' and stage == 'final'")
    lost = finals[finals["method"].isin(["acc_sgd", "momentum"])].groupby("method").head(1)
    runs.loc[lost.index, ["val_loss", "test_loss"]] = "0.5"
    curves.loc[curves["run"].isin(lost["run"]), ["train_loss", "val_loss"]] = "0.5"
    about = json.loads((stored / "about.json").read_text())
    for name, table in (("runs.csv", runs), ("curves.csv", curves)):
        table.to_csv(stored / name, index=False)
        about["checksums"][name] = hashlib.sha256((stored / name).read_bytes()).hexdigest()
    (stored / "about.json").write_text(json.dumps(about))

    line = "compare suite=quick workloads=[quick_regression] reference=muon --config-dir conf"
    result = command(f"{line} hydra.run.dir=c")
    table, repeats = (pd.read_csv(f"c/{name}.csv", index_col="method") for name in ("comparison", "repeats"))
    assert repeats["collapsed"].equals(repeats["score"] > 0.5 / 3)  # a repeat is a mean of three
    assert table["collapsed"][table["failed"] > 0].to_dict() == {"acc_sgd": 1, "momentum": 1}
    assert table["verdict"][["adamw", "acc_sgd", "momentum"]].tolist() == ["worse"] * 3
    assert result.stdout.count("worse (1 collapsed)") == 2
    assert command("report run=c").returncode == 0
    assert "1 collapsed" in Path("c/report/comparison.tex").read_text()


@pytest.mark.long
def test_a_short_comparison_on_a_text_evaluates_often_enough_to_tell_costs_apart():
    Path("plan.yaml").write_text(
        json.dumps({"methods": {"quick": ["optimizer.lr=0.02"], "slow": ["optimizer.lr=0.004"]}})
    )
    words = [*TEXT.split(), "plan=plan.yaml", "optimizer=adam", "budget=1", "seeds=2", "hydra.run.dir=c"]
    costs = learnlab.compare(words, quiet=True).set_index("method")["grad_evals_to_target"]
    assert learnlab.load("c/final/quick/0").metrics["step"].tolist() == list(range(0, 61, 6))
    assert costs["quick"] <= costs["slow"] / 2
