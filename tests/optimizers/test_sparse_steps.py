"""Steps that cost a row's entries, proximal steps, and sampling by importance."""

import os
import signal
import subprocess
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file
from sklearn.linear_model import ElasticNet, LogisticRegression
from support import LEARNLAB, assert_identical, command, flat, trial_of

import learnlab
from learnlab.engine import group
from learnlab.engine.device import computing_in
from learnlab.engine.profile import _equations, profile
from learnlab.engine.step import StepFunctions
from learnlab.errors import Refusal
from learnlab.optimizers.finite_sum.saga import Saga
from learnlab.optimizers.sparse.lazy import idle, later

LINE = "dataset=libsvm dataset.path=rows model=linear train.precision=float64 train.optimum=false"
LINE += " dataset.validation=0 dataset.test=0"
NET = "regularizer=[l1,l2] regularizer.l1.weight=0.004 regularizer.l2.weight=0.02"
L2 = "regularizer=l2 regularizer.l2.weight=0.02"
long = pytest.mark.long


def write_rows(classes=2, spread=0.0, width=120):
    rng = np.random.RandomState(0)
    x = rng.randn(150, width) * (rng.rand(150, width) < 0.25 * rng.rand(150, 1)) / 3
    x[0, 0] = x[0, -1] = 1
    x = (x * np.exp(spread * rng.randn(150, 1))).round(4)
    scores = x[:, :20] @ rng.randn(20, classes or 1) + 0.1 * rng.randn(150, classes or 1)
    y = scores.argmax(axis=1) if classes else (scores[:, 0] - scores.mean()).round(4)
    dump_svmlight_file(x, y, "rows", zero_based=False)
    return x, y


@pytest.mark.parametrize("decay", [0.0, 0.03])
def test_idle_steps_have_a_closed_form(decay):
    rng = np.random.RandomState(0)
    w, drift = rng.randn(2, 3000) * [[1], [0.1]] * (rng.rand(2, 3000) < 0.9)
    steps = rng.randint(60, size=3000)
    for threshold in (None, 0.0, 0.05):
        expected = w.copy()
        for step in range(60):
            moved = (1 - decay) * expected - drift
            expected = np.where(
                step < steps, np.sign(moved) * np.maximum(abs(moved) - (threshold or 0), 0), expected
            )
        with jax.enable_x64(True):
            found = np.asarray(idle(w, steps * 1.0, jax.numpy.asarray(decay), drift, threshold))
        np.testing.assert_allclose(found, expected, atol=1e-12)
        assert np.array_equal(found == 0, expected == 0)


def test_a_clock_in_float32_loses_no_step():
    clock = jax.jit(lambda start: jax.lax.fori_loop(0, 1001, lambda _, now: later(now, 1), start))
    assert np.asarray(clock(np.float32([2**30, 0])), np.float64).sum() == 2**30 + 1001


@pytest.mark.parametrize(
    ("classes", "line"),
    [
        (2, f"optimizer=sdca {NET} train.batch_size=1 dataset.normalize=unit_norm"),
        (3, f"optimizer=saga {NET} train.batch_size=7"),
        (2, f"optimizer=sag {L2} train.batch_size=1"),
        (0, f"optimizer=svrg {NET} train.batch_size=1 optimizer.sampling=importance"),
        (3, f"optimizer=sgd {L2} train.batch_size=7 schedule=cosine optimizer.lr=0.5"),
        pytest.param(2, f"optimizer=catalyst {L2} regularizer.l2.weight=1e-4 train.batch_size=1", marks=long),
        pytest.param(2, f"optimizer=catalyst optimizer.inner=saga {L2} train.batch_size=4", marks=long),
        pytest.param(2, f"optimizer=saga {L2} train.batch_size=1 optimizer.log_variance=true", marks=long),
        pytest.param(
            2, "optimizer=saga regularizer=l1 train.batch_size=1 optimizer.sampling=importance", marks=long
        ),
        pytest.param(
            0,
            f"optimizer=svrg {L2} train.batch_size=5 model.bias=false optimizer.log_variance=true",
            marks=long,
        ),
        pytest.param(2, f"optimizer=fista {NET} dataset.normalize=standard", marks=long),
    ],
)
def test_sparse_steps_are_the_dense_ones(train, classes, line):
    write_rows(classes)
    one, other = (train(f"{LINE} {line} train.epochs=3 dataset.sparse={s}") for s in ("true", "false"))
    np.testing.assert_allclose(flat(one.params), flat(other.params), atol=1e-10)
    assert np.array_equal(flat(one.params) == 0, flat(other.params) == 0)
    found, expected = (run.metrics.drop(columns="seconds") for run in (one, other))
    np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize(
    ("classes", "line"),
    [
        (2, f"optimizer=sdca {NET} dataset.normalize=unit_norm"),
        pytest.param(0, f"optimizer=sdca {L2} optimizer.sampling=importance model.bias=false", marks=long),
        pytest.param(2, f"optimizer=catalyst {L2} regularizer.l2.weight=1e-4", marks=long),
    ],
)
def test_the_compiled_kernel_takes_the_steps_of_the_jax_form(train, monkeypatch, classes, line):
    pytest.importorskip("numba")
    write_rows(classes)
    line = f"{LINE} {line} dataset.sparse=true train.batch_size=1 train.eval_every=70"
    trial = trial_of(line)
    assert trial.parts.optimizer.host_steps(trial.problem)
    compiled = train(f"{line} train.steps=450")
    assert_identical(learnlab.resume(train(f"{line} train.steps=222").path, steps=450, quiet=True), compiled)
    monkeypatch.setattr(group, "host_steps", lambda *_: None)
    expected = train(f"{line} train.steps=450")
    np.testing.assert_allclose(flat(compiled.params), flat(expected.params), atol=1e-12)
    assert compiled.metrics["grad_evals"].equals(expected.metrics["grad_evals"])


@pytest.mark.parametrize("name", ["sgd", "sdca", "saga", "sag", "svrg", "adam"])
def test_a_step_computes_nothing_as_wide_as_the_features(name):
    write_rows(width=1009)
    signature = trial_of(f"{LINE} optimizer={name} {L2} train.batch_size=4 dataset.sparse=true").signature
    with computing_in("float64"):
        step = jax.make_jaxpr(StepFunctions(signature).train_step)(*profile(signature).arguments)
    wide = {e.primitive.name for e in _equations(step.jaxpr) if any(1009 in v.aval.shape for v in e.outvars)}
    assert (wide <= {"scatter", "scatter-add"}) == (name != "adam")


@pytest.mark.parametrize(
    ("name", "l2"),
    [
        ("sdca", 0.02),
        ("saga", 0),
        ("fista", 0),
        *(pytest.param(n, 0.02, marks=long) for n in ("saga", "svrg", "fista")),
        pytest.param("svrg", 0, marks=long),
    ],
)
def test_the_lasso_and_the_elastic_net_are_scikit_learns(train, name, l2):
    (x, y), l1 = write_rows(classes=0), 0.004
    line = f"{LINE} optimizer={name} {NET} regularizer.l2.weight={l2} model.bias=false dataset.sparse=true"
    run = train(
        f"{line} train.epochs={1500 if name == 'svrg' else 400}" + " train.batch_size=1" * (name != "fista")
    )
    w = (
        ElasticNet(l1 + l2, l1_ratio=l1 / (l1 + l2), fit_intercept=False, tol=1e-13, max_iter=10**5)
        .fit(x, y)
        .coef_
    )
    least = np.mean((x @ w - y) ** 2) / 2 + l1 * abs(w).sum() + l2 / 2 * w @ w
    assert run.results["objective"] == pytest.approx(least, abs=1e-10)
    assert np.array_equal(flat(run.params) != 0, w != 0) and 5 < run.metrics["nonzeros"].iloc[-1] < 60
    assert np.all(run.metrics["duality_gap"] >= run.metrics["objective"] - least - 1e-12)
    assert run.metrics["duality_gap"].iloc[-1] < 1e-7


@long
def test_l1_logistic_regression_is_scikit_learns(train):
    x, y = write_rows()
    run = train(
        f"{LINE} optimizer=fista regularizer=l1 regularizer.l1.weight=0.004 model.bias=false train.epochs=900"
    )
    peer = LogisticRegression(
        C=1 / (150 * 0.004), l1_ratio=1, solver="saga", fit_intercept=False, tol=1e-12, max_iter=10**5
    )
    np.testing.assert_allclose(flat(run.params), peer.fit(x, y).coef_[0], atol=1e-6)


@pytest.mark.parametrize("name", ["sdca", pytest.param("saga", marks=long), pytest.param("svrg", marks=long)])
def test_importance_reaches_the_same_optimum_sooner_where_rows_differ(train, name):
    write_rows(spread=1.2)
    line = f"{LINE} optimizer={name} {L2} train.batch_size=1 train.optimum=true"
    line += " train.epochs=120 train.eval_every=6000 dataset.normalize=none"
    weighted, uniform = (
        train(f"{line} optimizer.sampling={s}").results["gap"] for s in ("importance", "shuffle")
    )
    assert weighted < 1e-8 and 100 * abs(weighted) < uniform


def test_a_users_own_steps_get_dense_batches_and_no_l1():
    class Mine(Saga):
        def move(self, problem, ridge, state, batch):
            return super().move(problem, ridge, state, batch)

    assert not Mine.takes_sparse and "no regularizer but l2" in [
        need.what for need in Mine.declared("requires")
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("optimizer=sdca regularizer=l1", "a positive l2"),
        ("optimizer=sag regularizer=l1", "no regularizer but l2"),
        ("optimizer=saga optimizer.sampling=importance", "train.batch_size=1"),
        ("optimizer=fista train.batch_size=8", "every example"),
    ],
)
def test_refusals(line, message):
    write_rows()
    with pytest.raises(Refusal, match=message):
        trial_of(f"{LINE} {line}")


@pytest.mark.long
def test_a_sweep_resumes_runs_side_by_side_and_draws_the_path(train):
    write_rows()
    line = f"-m {LINE} dataset.sparse=true optimizer=saga regularizer=l1 regularizer.l1.weight=0.001,0.01,0.1"
    line += " train.batch_size=1 train.eval_every=100"
    together = train(f"{line} train.width=3 train.steps=300", Path("together"))
    train(f"{line} train.width=1 train.steps=170", Path("halted"))
    learnlab.resume("halted", steps=300, quiet=True)
    for number, whole in enumerate(train(f"{line} train.width=1 train.steps=300")):
        assert_identical(learnlab.load(f"halted/{number}"), whole)
        np.testing.assert_allclose(flat(together[number].params), flat(whole.params), atol=1e-10)
    assert [np.count_nonzero(flat(run.params)) for run in together][2] < 3
    assert Path("together/path.png").stat().st_size > 10_000


@long
def test_a_kill_and_a_comparison(train):
    write_rows()
    line = f"{LINE} dataset.sparse=true optimizer=svrg {NET} train.batch_size=1"
    line += " train.epochs=600 train.checkpoint_every=1111"
    with subprocess.Popen([*LEARNLAB, "train", *line.split(), "hydra.run.dir=killed"]) as process:
        while not any(Path("killed").glob("checkpoints/[0-9]*")):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert_identical(learnlab.resume("killed", quiet=True), train(line))
    line = f"compare optimizers=[sgd,sdca,saga,svrg] {LINE} regularizer=l2 train.batch_size=1"
    line += " metric=objective budget=2 seeds=2"
    for choice in ("true", "false"):
        assert command(f"{line} dataset.sparse={choice} hydra.run.dir=is_{choice}").returncode == 0
    np.testing.assert_allclose(learnlab.load("is_true")["mean"], learnlab.load("is_false")["mean"], rtol=1e-8)


@long
@pytest.mark.parametrize("name", ["sgd", "sdca", "saga", "sag", "svrg", "catalyst", "fista"])
def test_a9a(train, name):
    path = Path(os.environ.get("LEARNLAB_DATA_DIR", ""), "libsvm/a9a")
    if not path.is_file():
        pytest.skip("LEARNLAB_DATA_DIR does not hold libsvm/a9a")
    line = f"dataset=libsvm dataset.path={path} model=linear train.precision=float64 optimizer={name}"
    line += " regularizer=l2 train.epochs=2" + " train.batch_size=1" * (name != "fista")
    one, other = (train(f"{line} dataset.sparse={choice}") for choice in ("true", "false"))
    print(name, np.abs(flat(one.params) - flat(other.params)).max())
    np.testing.assert_allclose(flat(one.params), flat(other.params), atol=1e-9)
