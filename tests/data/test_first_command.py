"""What `learnlab train` makes of a user's table when told nothing else, and what it says of the result."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from jax.flatten_util import ravel_pytree
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.preprocessing import scale
from support import assert_identical, command, flat, trial_of

import learnlab
from learnlab.errors import Refusal
from learnlab.lectures.bounds.capacity import _layers
from learnlab.workloads.curvature import batch_curvature

RNG = np.random.RandomState(0)
X, NOISE = RNG.normal(size=(200, 3)), RNG.normal(size=200)
PRICES = 2e4 + X @ [3e3, -2e3, 0] + 300 * NOISE
ORDER = np.random.RandomState(0).permutation(200)
TRAIN, TEST = ORDER[:144], ORDER[160:]
NETWORK = "model.hidden=[16] train.epochs=30"


def saved(y, x=X, **columns):
    pd.DataFrame(x).add_prefix("x").assign(**columns, **{} if y is None else {"y": y}).to_csv(
        "t.csv", index=False
    )
    return "dataset=csv dataset.path=t.csv"


@pytest.mark.long
def test_prices_with_no_other_key():
    result = command(f"train {saved(PRICES.round(), make=np.resize(list('abc'), 200))} hydra.run.dir=run")
    run = learnlab.load("run")
    errors = (run.predict("t.csv") - PRICES.round())[TEST]
    trivial = np.sqrt(np.mean((PRICES[TEST] - PRICES[TRAIN].mean()) ** 2))
    shown = next(line for line in result.stdout.splitlines() if line.startswith("test")).split()[1:]
    expected = [
        np.mean(errors**2) / 2,
        np.sqrt(np.mean(errors**2)),
        1 - np.mean(errors**2) / PRICES[TEST].var(),
        trivial,
    ]
    np.testing.assert_allclose(np.array(shown, float), expected, rtol=1e-3)
    assert run.results["test_r2"] > 0.95 and "warning" not in result.stderr
    np.testing.assert_array_equal(run.scores("t.csv")[:, 0], run.predict("t.csv"))
    assert learnlab.evaluate(run, quiet=True).summary["loss"] == pytest.approx(expected[0], rel=1e-4)


@pytest.mark.parametrize(("offset", "unit"), [(1e13, 1), (0, 1e-20), (0, 1e25)])
@pytest.mark.parametrize("model", [NETWORK, "model=linear train.epochs=60", "model=kernel_ridge"])
def test_targets_of_any_size_and_offset(train, model, offset, unit):
    y = offset + unit * (PRICES - 2e4) / 1e3
    run = train(f"{saved(y)} {model} dataset.task=regression")
    assert run.results["test_r2"] == pytest.approx(r2_score(y[TEST], run.predict("t.csv")[TEST]), abs=1e-3)
    assert run.results["test_r2"] > 0.9


def test_correlated_columns_lower_the_default_rate_and_no_other(train):
    x = X[:, :1] + 0.3 * RNG.normal(size=(200, 40))
    line = f"{saved(x.mean(axis=1), x)} model=linear train.batch_size=full train.epochs=60"
    run, greatest = train(line), np.linalg.eigvalsh(np.corrcoef(x[TRAIN].T))[-1]
    assert run.record["resolved"]["optimizer.lr"] == pytest.approx(0.5 / greatest, rel=0.05)
    assert run.results["test_r2"] > 0.95
    assert train(f"{line} optimizer.lr=0.11").status == "diverged"
    swept = learnlab.train(f"-m {line} optimizer.lr=0.001,0.1".split(), quiet=True)  # 0.1 is the default
    assert set(swept["status"][swept["optimizer.lr"] == 0.1]) == {"diverged"}
    assert trial_of(f"{line} optimizer=adam").parts.optimizer.lr == 0.001


def test_a_networks_curvature_is_its_hessians():
    problem, key = (
        trial_of(f"{saved(PRICES)} model=mlp model.hidden=[4] train.limit_lr=false").problem,
        jax.random.key(0),
    )
    w, unravel = ravel_pytree(problem.init(key))
    hessian = jax.jit(jax.hessian(lambda w: problem.loss(unravel(w), problem.batch(None), key)))(w)
    assert batch_curvature(problem, None) == pytest.approx(np.linalg.eigvalsh(hessian)[-1], rel=0.1)


@pytest.mark.parametrize(
    ("penalty", "peer"),
    [
        ("l2 regularizer.l2.weight=0.5", Ridge(alpha=0.5 * 144)),
        ("l1 regularizer.l1.weight=500", Lasso(alpha=500)),
    ],
    ids=["l2", "l1"],
)
def test_a_penalty_is_in_the_users_units(train, penalty, peer):
    run = train(
        f"{saved(PRICES)} model=linear optimizer=gd optimizer.lr=0.02 regularizer={penalty} "
        "train.steps=999 train.eval_every=999"
    )
    expected = peer.fit(scale(X[TRAIN]), PRICES[TRAIN]).predict(scale(X[TRAIN]))
    np.testing.assert_allclose(run.predict("t.csv")[TRAIN], expected, atol=50)


@pytest.mark.parametrize("kind", ["timestamps", "dates", "npz", "streamed", "libsvm"])
def test_no_precision_is_lost_before_scaling(train, kind):
    seconds = 1.7e9 + 10 * (X[:, 0] + np.sign(X[:, 0]) / 4)
    y, x = (X[:, 0] > 0).astype(int), np.c_[seconds, X[:, 1]]
    line, new = saved(y, x), "t.csv"
    if kind == "dates":
        saved(y, X[:, 1], when=pd.to_datetime(seconds, unit="s"))
    elif kind in ("npz", "streamed"):
        np.savez(new := "t.npz", x=x, y=y)
        line = f"dataset=npz dataset.path=t.npz train.stream={kind == 'streamed'}"
    elif kind == "libsvm":
        Path(new := "t.svm").write_text("".join(f"{c} 1:{a} 2:{b}\n" for c, (a, b) in zip(y, x, strict=True)))
        line = "dataset=libsvm dataset.path=t.svm dataset.normalize=standard"
    run = train(f"{line} model=linear train.epochs=30")
    assert run.results["test_accuracy"] > 0.95 and np.mean(run.predict(new) == y) > 0.95


def test_the_default_network_starts_as_the_logistic_regression_and_is_bounded_with_it(train):
    y = np.digitize(X[:, 0] + NOISE, [-1, 1])
    run = train(f"{saved(y)} model.hidden=[8,8] train.epochs=9 train.keep=last")
    inputs = scale(X[TRAIN])
    chances = LogisticRegression().fit(inputs, y[TRAIN]).predict_proba(inputs)[np.arange(144), y[TRAIN]]
    assert run.metrics["train_loss"][0] == pytest.approx(-np.log(chances).mean(), rel=1e-4)
    *inner, last = _layers(run.predictor)
    h = X
    for weights, bias in inner:
        h = np.maximum(h @ weights + bias, 0)
    np.testing.assert_allclose(h @ last[0] + last[1], run.scores("t.csv"), atol=1e-4)
    for choice in ("optimizer=adam", "regularizer=l2", "model.linear_start=false"):
        assert trial_of(f"{saved(y)} {choice} train.limit_lr=false").problem.start is None
    swept = learnlab.train(f"-m {saved(y)} optimizer=acc_sgd,adam train.steps=1".split(), quiet=True)
    assert swept["train_loss"][swept["step"] == 0].nunique() == 1  # both start from the plain network


BEST = "model.hidden=[32] optimizer=adam optimizer.lr=0.03 train.eval_every=3"


def test_the_best_model_is_the_one_that_a_run_stopped_there_has(train):
    line = f"{saved(X[:, 0] + NOISE)} {BEST}"
    for run in train(f"-m {line} train.steps=60 train.keep=best seed=0,1 train.width=2"):
        step = run.metrics["step"][run.metrics["val_loss"].idxmin()]
        assert 0 < run.results["kept_step"] == step < 60
        stopped = train(f"{line} train.steps={step} seed={run.config.seed}")
        assert run.results == pytest.approx(stopped.results | {"kept_step": step}, rel=1e-3)
        np.testing.assert_allclose(flat(run.params), flat(stopped.params), atol=1e-4)
    with pytest.raises(Refusal, match="needs validation"):
        train(f"{line} train.keep=best dataset.validation=0")


@pytest.mark.parametrize("first", [4, 50])
def test_the_best_model_survives_resuming(train, first):
    line = f"{saved(X[:, 0] + NOISE)} {BEST} train.keep=best"
    extended = learnlab.resume(train(f"{line} train.steps={first}").path, steps=60, quiet=True)
    assert_identical(extended, train(f"{line} train.steps=60"))


def test_extending_a_run_whose_automatic_length_is_greater_changes_nothing(train, caplog):
    run = train(f"{saved(PRICES)} model=linear train.eval_every=999")
    assert (
        learnlab.resume(run.path, epochs=60, quiet=True).record["step"]
        == run.record["step"]
        == 128_000 // 144
    )
    assert "more than the 60 asked for" in caplog.text


@pytest.mark.parametrize(
    ("y", "line", "cause"),
    [
        (NOISE, "model=kernel_ridge", "fits only the training examples"),
        (
            PRICES,
            "model=linear optimizer=adam train.steps=3 dataset.scale_target=false",
            "dataset.scale_target=true",
        ),
        (
            (NOISE > 1.3).astype(int),
            "model=linear train.steps=9",
            "the commonest class. Nor is it on the training",
        ),
    ],
    ids=["overfitted", "large targets", "no signal"],
)
def test_a_model_no_better_than_a_constant_gets_a_warning_with_the_cause(train, caplog, y, line, cause):
    run = train(f"{saved(y)} {line}")
    assert cause in run.record["warning"] and run.record["warning"] in caplog.text


def test_a_useless_model_whose_objective_rose_has_collapsed(train):
    run = train(f"{saved(X[:, 0])} model=linear optimizer=gd optimizer.lr=2.1 train.steps=1")
    assert run.status == "collapsed" and "Its objective rose from" in run.record["cause"]


def test_a_run_that_ends_far_above_its_start_has_diverged(train):
    run = train(f"{saved(X[:, 0])} model=linear optimizer=gd optimizer.lr=2.4 train.steps=5")
    assert 20 < run.metrics["objective"].iloc[-1] / run.metrics["objective"][0] < 1000
    assert run.status == "diverged"


@pytest.mark.parametrize("model", ["pca model.components=2", "kmeans model.clusters=2"])
def test_clustering_and_projection_need_no_labels(train, model):
    np.savez("t.npz", x=X)
    for line in (saved(None), "dataset=npz dataset.path=t.npz"):
        assert train(f"{line} model={model}").record["problem"]["schema"]["shape"] == [3]
    assert trial_of(f"{saved(NOISE)} model={model}").problem.schema.shape == (3,)


def test_a_released_run_on_a_table_goes_on_as_it_was(tmp_path):
    """Its table has what the second rules read otherwise: dates, codes, quotes and large offsets."""
    source = Path(__file__).parents[1] / "runs/format_1_table"
    folder = Path(shutil.copytree(source, tmp_path / "table"))
    expected = json.loads((folder / "longer.json").read_text())
    shutil.copy(folder / "table.csv", "table.csv")
    config = folder / "run/.hydra/config.yaml"
    config.write_text(config.read_text().replace("path: table.csv", f"path: {tmp_path / 'table.csv'}"))
    run = learnlab.resume(folder / "run", steps=8, quiet=True)
    assert {name: run.results[name] for name in expected} == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(("noise", "warning"), [(0.3, ""), (2.5, "too rare")])
def test_a_rare_class_is_judged_by_the_loss_too(train, noise, warning):
    rng = np.random.RandomState(0)
    x = rng.normal(size=(4000, 1)).clip(-1.5, 1.5)
    score = x[:, 0] + noise / 2 * rng.normal(size=4000)
    found = train(f"{saved((score > np.quantile(score, 0.9)).astype(int), x)} model=linear").record["warning"]
    assert warning in found and bool(found) == bool(warning)


@pytest.mark.parametrize("is_linear", [True, False])
def test_the_linear_start_is_left_only_for_a_sure_gain(train, is_linear):
    y = X[:, 0] + NOISE if is_linear else np.abs(X[:, 0]) + NOISE / 10
    run = train(f"{saved(y)} model.hidden=[32] train.steps=300 train.eval_every=10")
    assert (run.results["kept_step"] == 0) == is_linear
    assert is_linear or run.results["test_r2"] > 0.8


@pytest.mark.parametrize("task", ["regression", "binary"])
def test_the_margin_is_two_standard_errors_of_a_change_in_the_losses(task):
    rng = np.random.RandomState(0)
    true, change = rng.normal(size=10**5), 0.3 * rng.normal(size=10**5)
    if task == "regression":
        y = true + 3 * rng.normal(size=10**5)
        before, after = ((scores - y) ** 2 / 2 for scores in (true + change, true))
    else:
        y = np.where(true + rng.logistic(size=10**5) > 0, 1, -1)
        before, after = (np.logaddexp(0, -y * scores) for scores in (true + change, true))
    problem = trial_of(f"{saved(y[:200])} model=linear").problem
    margin = problem.validation_margin(np.mean(before - after), after.mean())
    assert margin == pytest.approx(2 * np.std(before - after) / np.sqrt(16), rel=0.1)
