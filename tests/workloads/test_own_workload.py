"""A workload and a metric that are not supervised come in with no change to learnlab."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import TUTORIAL, command

import learnlab
from learnlab.errors import Refusal

OWN = [f"workload={TUTORIAL}/density.py", "train.steps=300", "train.eval_every=30", "train.batch_size=64"]
ENTROPY = 0.5 * np.log(2 * np.pi * np.e * 0.25)


def test_it_takes_under_forty_lines():
    assert (TUTORIAL / "density.py").read_text().count("\n") < 40


def train(line):
    return learnlab.train([*OWN, *line.split()], quiet=True)


def test_it_trains_to_the_known_optimum_and_resumes_exactly():
    whole = train("optimizer=sgd optimizer.lr=0.03")
    assert whole.results["test_loss"] == pytest.approx(ENTROPY, abs=0.05)
    assert whole.results["test_likelihood"] == pytest.approx(1 / (2 * 0.5 * np.sqrt(np.pi)), abs=0.03)
    assert (
        whole.results["val_surprise"] > ENTROPY + 3.0**2 / 2 - 0.5
    )  # the worst of 2,048, not a mean of eight
    assert whole.params["mean"] == pytest.approx(2, abs=0.05)
    assert whole.metrics["grad_evals"].iloc[-1] == 300 * 64
    half = train("optimizer=sgd optimizer.lr=0.03 train.steps=150")
    assert learnlab.resume(half.path, steps=300, trust=True, quiet=True).results == whole.results


def test_each_gradient_is_charged():
    run = train("optimizer=sgd optimizer.lr=0.03 regularizer=sam train.accumulate=2 train.steps=10")
    assert run.metrics["grad_evals"].iloc[-1] == 2 * 10 * 64


def test_the_best_model_is_kept_by_the_chosen_metric():
    for metric, best in (("likelihood", "idxmax"), ("surprise", "idxmin")):
        run = train(f"optimizer=adam optimizer.lr=0.3 train.keep=best train.metric={metric}")
        row = run.metrics.loc[getattr(run.metrics[f"val_{metric}"], best)()]
        assert (run.results["kept_step"], run.results[f"val_{metric}"]) == (row["step"], row[f"val_{metric}"])
    stopped = train("optimizer=adam optimizer.lr=0.3 train.patience=2 train.metric=likelihood")
    assert stopped.record["step"] == 60 + stopped.metrics["step"][stopped.metrics["val_likelihood"].idxmax()]
    with pytest.raises(Refusal, match=r"train\.metric=likelyhood is not a metric .* likelihood"):
        train("train.metric=likelyhood")


@pytest.mark.long
def test_it_is_swept_compared_and_reported():
    own = " ".join(OWN)
    swept = command(f"train -m {own} optimizer=sgd optimizer.lr=1e-5,0.03 hydra.sweep.dir=outputs/sweep")
    assert "Best trial by val_likelihood: 1" in swept.stdout and "test_likelihood" in swept.stdout

    Path("plan.yaml").write_text(
        "methods: {tuned: [optimizer=sgd], slow: [optimizer=sgd, optimizer.lr=1e-4]}"
    )
    assert command(f"compare {own} plan=plan.yaml budget=8 seeds=3 hydra.run.dir=outputs/c").returncode == 0
    table = pd.read_csv("outputs/c/comparison.csv")
    assert table[["method", "verdict", "metric"]].to_numpy().tolist() == [
        ["tuned", "best", "test_likelihood"],
        ["slow", "worse", "test_likelihood"],
    ]
    assert table["mean"][0] > 0.5 > table["mean"][1]

    assert command("report run=outputs").returncode == 0
    page = Path("outputs/report.html").read_text()
    assert "By test likelihood, tuned leads" in page and "The best of 2 settings is optimizer.lr=0.03" in page
    assert json.loads(Path("outputs/sweep/1/run.json").read_text())["ranked_by"] == "val_likelihood"
