import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import command, contents

from learnlab.analysis import gradient_variance
from learnlab.analysis.accuracy import Accuracy
from learnlab.analysis.results import examine
from learnlab.analysis.subject import Subject
from learnlab.data.builtin.digits import Digits
from learnlab.errors import Refusal
from learnlab.optimizers.preconditioned.adam import Adam


def test_the_command_writes_into_the_run_and_agrees_with_it(mlp, tmp_path):
    shutil.copytree(mlp.path, "run")
    result = command("eval run=run")
    folder = tmp_path / "run/eval/accuracy"
    assert (result.returncode, result.stderr) == (0, "")
    assert f"Results folder: {folder}" in result.stdout
    assert {path.name for path in folder.iterdir()} == {"summary.json", "examples.csv", "accuracy.png"}
    summary, table = json.loads((folder / "summary.json").read_text()), pd.read_csv(folder / "examples.csv")
    right, count = (table["label"] == table["prediction"]).sum(), len(table)
    assert summary["accuracy"] == mlp.results["test_accuracy"] == right / count
    assert summary["loss"] == pytest.approx(mlp.results["test_loss"], rel=1e-5)
    assert stats.binom.sf(right - 1, count, summary["accuracy_low"]) == pytest.approx(0.025)
    assert stats.binom.cdf(right, count, summary["accuracy_high"]) == pytest.approx(0.025)


def test_regression_is_scored_by_residuals(trained, evaluate):
    run = trained("model=linear dataset.task=regression optimizer=adam optimizer.lr=0.05")
    found = evaluate(run, "analysis.split=val", draw=True)
    assert found.summary["rmse"] ** 2 / 2 == pytest.approx(run.results["val_loss"], rel=1e-5)
    assert found.summary["r2"] == pytest.approx(
        1 - found.summary["rmse"] ** 2 / found.examples["label"].var(ddof=0)
    )

    subject = Subject(run, False)
    subject.job = subject.job._replace(
        data=subject.job.data._replace(encoding={"target_mean": 100.0, "target_scale": 10.0})
    )
    scaled = Accuracy(split="val", limit=None, delta=0.05)(subject)
    assert scaled.summary["rmse"] == pytest.approx(10 * found.summary["rmse"])
    columns = ["label", "prediction"]
    np.testing.assert_allclose(scaled.examples[columns], 100 + 10 * found.examples[columns])


@pytest.mark.long
def test_no_result_replaces_a_different_one(mlp, evaluate, tmp_path):
    shutil.copytree(mlp.path, "run")
    lines = ["", "analysis.split=val", "", "analysis.split=val"]
    assert [evaluate("run", line, output=None).path.name for line in lines] == ["accuracy", "accuracy-2"] * 2
    for _ in range(2):
        evaluate(mlp, output="mine")
    before = contents(tmp_path / "mine")
    with pytest.raises(Refusal, match=r"already holds a summary\.json"):
        evaluate(mlp, "analysis.limit=5", output="mine")
    assert contents(tmp_path / "mine") == before
    with pytest.raises(Refusal, match="is a file"):
        evaluate(mlp, output="mine/summary.json")


def test_other_data_and_foreign_code_are_refused(mlp, evaluate, tmp_path):
    shutil.copytree(mlp.path, "run")
    config = tmp_path / "run/.hydra/config.yaml"
    text = config.read_text()
    config.write_text(text.replace("split_seed: 0", "split_seed: 1"))
    record = tmp_path / "run/run.json"
    record.write_text(record.read_text().replace('"copies"', '"unread"'))  # or the edit itself is refused
    with pytest.raises(Refusal, match="other data"):
        evaluate("run", output=None)
    config.write_text(text.replace("_target_: digits", "_target_: elsewhere.Digits"))
    with pytest.raises(Refusal, match="trust=true"):
        evaluate("run", output=None)
    assert not (tmp_path / "run/eval").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("analysis=acuracy", "Did you mean accuracy"),
        ("analysis.limt=3", r"Did you mean analysis\.limit"),
        ("analysis.limit=0", "greater than 0"),
        ("analysis.split=dev", "'test'"),
        ("analysis.delta=1", "less than 1"),
        ("-m analysis.limit=1,2", "-m applies"),
    ],
)
def test_bad_settings_are_refused(mlp, evaluate, tmp_path, line, message):
    with pytest.raises(Refusal, match=message):
        evaluate(mlp, line)
    assert not any(tmp_path.iterdir())


def test_a_solvers_problem_serves_only_analyses_of_the_predictor(mlp, tmp_path):
    subject, accuracy = Subject(mlp, False), Accuracy(split="test", limit=None, delta=0.05)
    problem = SimpleNamespace(data=subject.data._replace(val=None), criterion=subject.problem.criterion)
    subject.job = SimpleNamespace(trial=SimpleNamespace(problem=problem, loss_scale=1.0))
    assert accuracy(subject).summary["accuracy"] == mlp.results["test_accuracy"]
    with pytest.raises(Refusal, match="solver of its own"):
        gradient_variance.GradientVariance()(subject)
    with pytest.raises(Refusal, match="no val split"):
        replace(accuracy, split="val")(subject)
    subject.schema = replace(subject.schema, task="clustering")
    with pytest.raises(Refusal, match="this run's is clustering"):
        examine(subject, accuracy, tmp_path)


def test_gradient_variance_against_the_whole_table_of_gradients(linear, evaluate, monkeypatch):
    # A stand-in for a method's own estimator, which shows that it gets the run's state, data and batch size.
    def variance(self, problem, state, batch_size):
        return batch_size * problem.measure(self.params(state))["objective"]

    monkeypatch.setattr(Adam, "variance", variance, raising=False)
    monkeypatch.setattr(gradient_variance, "BLOCK_VALUES", 65 * 100)
    found = evaluate(linear, "analysis=gradient_variance", draw=True)

    x, y = Digits(positive=(0, 1, 2, 3, 4)).load().splits.train
    x = np.c_[x.reshape(len(x), -1), np.ones(len(x))]
    w = np.r_[linear.params["output"]["kernel"][:, 0], linear.params["output"]["bias"]]
    gradients = (-y * special.expit(-y * (x @ w)))[:, None] * x
    mean = gradients.mean(axis=0)
    np.testing.assert_allclose(found.examples["squared_deviation"], ((gradients - mean) ** 2).sum(axis=1))
    assert found.summary["example_variance"] == pytest.approx(gradients.var(axis=0).sum(), rel=1e-10)
    assert found.summary["gradient_norm"] == pytest.approx(np.linalg.norm(mean + 1e-4 * w), rel=1e-9)
    rng = np.random.default_rng(0)
    draws = [gradients[rng.permutation(len(y))[:128]].mean(axis=0) - mean for _ in range(8000)]
    assert found.summary["minibatch_variance"] == pytest.approx(np.square(draws).sum(axis=1).mean(), rel=0.04)
    assert found.summary["method_variance"] == pytest.approx(128 * linear.results["objective"])


def test_a_limit_on_a_sorted_split_takes_examples_from_all_of_it(train, evaluate):
    x = np.random.RandomState(0).randn(600, 2) + np.repeat([[0], [3], [6]], 200, axis=0)
    np.savez("sorted.npz", x=x, y=np.arange(600) // 200)
    run = train(
        "dataset=npz dataset.path=sorted.npz dataset.test_path=sorted.npz model=linear train.epochs=1"
    )
    labels = evaluate(run, "analysis=fgsm analysis.limit=60").examples["label"]
    assert labels.value_counts().tolist() == [20, 20, 20]
