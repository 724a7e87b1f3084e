"""Each monitor against an independent computation; and that none changes a result."""

from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from jax.flatten_util import ravel_pytree
from scipy import special
from sklearn import metrics
from support import SMALL, flat, trial_of

import learnlab
from learnlab.errors import Refusal
from learnlab.monitors.auc import Auc
from learnlab.monitors.f1 import F1
from learnlab.report.curves import plot_run

ALL = "monitor=[auc,f1,sharpness,gradient_noise,norms]"


@pytest.mark.parametrize("seed", range(8))
def test_auc_and_f1_are_scikit_learns(seed):
    rng = np.random.RandomState(seed)
    y = np.where(rng.rand(80) < 0.2, 1, -1)
    scores = (y + 2 * rng.randn(80)).round()  # with ties
    assert Auc().score(scores[:, None], y)["auc"] == pytest.approx(metrics.roc_auc_score(y, scores))
    assert F1().score(scores[:, None], y)["f1"] == pytest.approx(metrics.f1_score(y > 0, scores > 0))
    y = rng.permutation(80) % 4
    scores = rng.randn(80, 4) + np.eye(4)[y]
    expected = metrics.roc_auc_score(y, special.softmax(scores, axis=1), multi_class="ovr")
    assert Auc().score(scores, y)["auc"] == pytest.approx(expected)
    y = y.clip(max=2)  # a class that is answered, and that no example has
    assert F1().score(scores, y)["f1"] == pytest.approx(
        metrics.f1_score(y, scores.argmax(axis=1), average="macro")
    )


@pytest.mark.long
def test_a_small_networks_exact_hessian_noise_and_norms(train):
    line = "model.hidden=[3] model.activation=tanh dataset.limit=40 optimizer=gd regularizer=l2"
    line += " train.precision=float64"
    keys = "monitor.sharpness.iterations=40 monitor.gradient_noise.pieces=40 train.clip=0.1"
    run, problem = train(f"{line} {ALL} {keys} train.steps=10 train.eval_every=5"), trial_of(line).problem
    with jax.enable_x64(True):
        w, unravel = ravel_pytree({"layers": {int(k): v for k, v in run.params["layers"].items()}})

        def objective(w, rows):
            return problem.objective(unravel(w), problem.batch(rows), jax.random.key(0))

        hessian = np.asarray(jax.jit(jax.hessian(objective))(w, np.arange(40)))
        each = np.asarray(jax.jit(jax.vmap(jax.grad(objective), (None, 0)))(w, np.arange(40)[:, None]))
    gradient, (x, y) = np.linalg.norm(each.mean(axis=0)), problem.data.test
    expected = {
        "sharpness": np.linalg.eigvalsh(hessian)[-1],
        "two_over_lr": 20,
        "gradient_noise": each.var(axis=0, ddof=1).sum() / gradient**2,
        "gradient_norm": gradient,
        "update_norm": 0.1 * 0.1,
        "weight_norm/layers.1": np.linalg.norm(flat(run.params["layers"]["1"])),
        "test_auc": metrics.roc_auc_score(y, special.softmax(run.scores(x), axis=1), multi_class="ovr"),
    }
    assert {name: run.results[name] for name in expected} == pytest.approx(expected, rel=1e-7)
    plot_run(run.metrics, Path("curves.png"))


@pytest.mark.long
def test_monitors_change_no_result_and_have_their_own_seconds(train):
    line = f"{SMALL} regularizer=dropout train.steps=20 train.keep=best"
    plain, watched = train(line), train(f"{line} {ALL}")
    columns = plain.metrics.columns.drop("seconds")
    pd.testing.assert_frame_equal(watched.metrics[columns], plain.metrics[columns], check_exact=True)
    np.testing.assert_array_equal(flat(watched.params), flat(plain.params))
    assert watched.record["seconds"].keys() - plain.record["seconds"].keys() == {"monitor"}


@pytest.mark.long
def test_they_are_the_same_streamed_in_a_sweep_and_resumed(train):
    line = f"{SMALL} {ALL} train.steps=16"
    expected = train(line).metrics.drop(columns="seconds")
    resumed = learnlab.resume(train(f"{line} train.steps=11").path, steps=16, quiet=True)
    for run in (train(f"{line} train.stream=true"), train(f"-m {line} seed=0,1 train.width=2")[0], resumed):
        pd.testing.assert_frame_equal(run.metrics.drop(columns="seconds"), expected, rtol=2e-3)


def test_a_users_monitor(train):
    Path("mine/monitor").mkdir(parents=True)
    Path("mine/monitor/largest.yaml").write_text(
        "largest: {_target_: largest_monitor.Largest, name: largest}"
    )
    Path("mine/largest_monitor.py").write_text(
        "from learnlab.interfaces import Monitor\n"
        "class Largest(Monitor):\n"
        "    name: str\n"
        "    def measure(self, view):\n"
        "        return {self.name: view.gradient(view.params).max()}\n"
    )
    line = "dataset=quadratic dataset.noise=0 train.steps=2 monitor=[largest,sharpness] --config-dir mine"
    assert train(line).metrics[["largest", "sharpness"]].iloc[0].tolist() == pytest.approx([1, 1], rel=1e-4)
    with pytest.raises(Refusal, match="has already"):
        train(f"{line} monitor.largest.name=objective")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dataset=least_squares monitor=auc", "needs classes"),
        ("model=svm monitor=sharpness", "fits in one step"),
        ("monitor=f1 dataset.validation=0 dataset.test=0", "this run has none"),
    ],
)
def test_refusals(line, message):
    with pytest.raises(Refusal, match=message):
        trial_of(line)


@pytest.mark.long
def test_a_comparison_is_tuned_on_auc_and_turns_its_monitor_on():
    line = "model=linear dataset.positive=[8] dataset.limit=256 train.epochs=1 metric=auc budget=2 seeds=2"
    table = learnlab.compare([*line.split(), "optimizers=[sgd,adam]", "hydra.run.dir=out"], quiet=True)
    assert set(table["metric"]) == {"test_auc"} and table["mean"].is_monotonic_decreasing
    tried = pd.read_csv("out/tuning/adam/summary.csv")
    chosen = learnlab.load("out/final/adam/0").config.optimizer.lr
    assert chosen == pytest.approx(tried["optimizer.lr"][tried["val_auc"][:2].idxmax()])
