"""Each learner through the runner, against scikit-learn on the same objective."""

import os
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn import cluster, decomposition, kernel_ridge, linear_model, naive_bayes, svm
from sklearn.metrics import pairwise
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import PolynomialFeatures
from support import command, trial_of

import learnlab
from learnlab.data.builtin.digits import Digits
from learnlab.data.dataset import Dataset, Split, Stored
from learnlab.errors import Refusal
from learnlab.lectures.solvers.monomials import Monomials
from learnlab.lectures.solvers.naive_bayes import NaiveBayes
from learnlab.lectures.solvers.svm import Svm
from learnlab.regularizers.l2 import L2

N = 600  # more than one block
DIGITS = f"dataset.normalize=none dataset.limit={N}"
BINARY = f"{DIGITS} dataset.positive=[0,1,2,3,4]"
ALL = "dataset.normalize=none dataset.validation=0 dataset.test=0"


def arrays(**settings):
    splits = Digits(**{"limit": N} | settings).load().splits
    x, new = (
        split.x.reshape(len(split.x), -1).astype(float)
        for split in (splits.train, splits.test or splits.train)
    )
    return x, splits.train.y, new


def fit_to(solver, x, y, task="classification", weight=None):
    class Given(Dataset):
        def read(self):
            return Stored(Split(x, y), task=task)

    data = Given(validation=0, test=0, normalize="none").load()
    problem = solver.problem(data, (L2(weight=weight),) if weight else (), "float64")
    with jax.enable_x64(True):
        solution = jax.jit(lambda: problem.solver.fit(problem, jax.random.key(0)))()
    return jax.tree.map(np.asarray, solution.params)


KERNELS = {
    "gaussian model.gamma=0.125": lambda a, b: pairwise.rbf_kernel(a, b, 0.125),
    "laplacian model.gamma=0.3": lambda a, b: np.exp(-0.3 * np.linalg.norm(a[:, None] - b, axis=2)),
    "polynomial model.gamma=0.1": lambda a, b: pairwise.polynomial_kernel(a, b, 3, 0.1, 1),
    "linear": pairwise.linear_kernel,
}


@pytest.mark.parametrize("kernel", KERNELS)
def test_exact_kernel_ridge(train, kernel):
    run, (x, y, new) = (
        train(f"model=kernel_ridge model.kernel={kernel} {DIGITS} regularizer.l2.weight=1e-4"),
        arrays(),
    )
    gram, targets = KERNELS[kernel](x, x), np.eye(10)[y]
    peer = kernel_ridge.KernelRidge(N * 1e-4, kernel="precomputed").fit(gram, targets)
    np.testing.assert_allclose(run.scores(new), peer.predict(KERNELS[kernel](new, x)), atol=1e-7)
    a = run.params["coefficients"]
    assert np.abs(gram @ (gram @ a - targets) / N + 1e-4 * gram @ a).max() < 1e-9  # the objective's gradient
    objective = np.sum((gram @ a - targets) ** 2) / (2 * N) + 1e-4 / 2 * np.sum(a * (gram @ a))
    assert run.results["objective"] == pytest.approx(objective)


@pytest.mark.parametrize("line", ["model.cache_gb=0", "train.precision=float32", "model.hard_centres=90"])
def test_nystrom_ridge_solves_its_normal_equations(train, line):
    settings = "model.gamma=0.125 model.centres=150 model.tolerance=1e-6 regularizer.l2.weight=1e-3"
    run, (x, y, new) = train(f"model=kernel_ridge {DIGITS} {settings} {line}"), arrays()
    centres = run.params["centres"].astype(float)
    across, gram, onward = (pairwise.rbf_kernel(a, centres, 0.125) for a in (x, centres, new))
    a = np.linalg.solve(across.T @ across / N + 1e-3 * gram, across.T @ np.eye(10)[y] / N)
    np.testing.assert_allclose(run.scores(new), onward @ a, atol=1e-3)
    assert 0 < run.results["iterations"] < 40


def test_hard_centres_are_the_examples_that_the_random_ones_fit_worst(train):
    line = f"model=kernel_ridge {DIGITS} model.gamma=0.125 regularizer.l2.weight=1e-5"
    run, (x, y, _) = train(f"{line} model.centres=100 model.hard_centres=40"), arrays()
    rows = pairwise.euclidean_distances(run.params["centres"], x).argmin(axis=1)
    across, gram = pairwise.rbf_kernel(x, x[rows[:60]], 0.125), pairwise.rbf_kernel(x[rows[:60]], gamma=0.125)
    a = np.linalg.solve(across.T @ across / N + 1e-5 * gram, across.T @ np.eye(10)[y] / N)
    errors = np.sum((across @ a - np.eye(10)[y]) ** 2, axis=1)
    errors[rows[:60]] = 0
    assert len(set(rows)) == 100
    assert len(set(rows[60:]) & set(np.argsort(-errors)[:40])) >= 34  # its own first fit is rough


def hinge_objective(peer, gram, y, weight):
    a = peer.dual_coef_[0]
    norm = a @ gram[np.ix_(peer.support_, peer.support_)] @ a
    return np.maximum(0, 1 - y * peer.decision_function(gram)).mean() + weight / 2 * norm


@pytest.mark.parametrize(
    ("model", "kernel"),
    [
        ("svm", "linear"),
        ("kernel_svm model.kernel=linear", "linear"),
        ("kernel_svm model.gamma=0.125", "gaussian model.gamma=0.125"),
    ],
)
@pytest.mark.long
def test_binary_svm(train, model, kernel):
    run = train(
        f"model={model} {BINARY} regularizer.l2.weight=2e-3 model.tolerance=1e-5 model.iterations=20000"
    )
    x, y, new = arrays(positive=(0, 1, 2, 3, 4))
    gram = KERNELS[kernel](x, x)
    peer = svm.SVC(C=1 / (2e-3 * N), kernel="precomputed", tol=1e-7).fit(gram, y)
    assert 0 <= run.results["duality_gap"] <= 1e-5
    assert run.results["objective"] == pytest.approx(hinge_objective(peer, gram, y, 2e-3), rel=2e-5)
    np.testing.assert_allclose(
        run.scores(new)[:, 0], peer.decision_function(KERNELS[kernel](new, x)), atol=1e-2
    )


def test_nystrom_svm_on_several_classes(train):
    line = (
        "model.gamma=0.125 model.centres=100 model.cache_gb=0 regularizer.l2.weight=1e-3 model.tolerance=1e-4"
    )
    run, (x, y, new) = train(f"model=kernel_svm {DIGITS} {line}"), arrays()
    centres = run.params["centres"]
    whiten = np.linalg.inv(np.linalg.cholesky(pairwise.rbf_kernel(centres, gamma=0.125))).T
    features, onward = (pairwise.rbf_kernel(a, centres, 0.125) @ whiten for a in (x, new))
    peer = OneVsRestClassifier(svm.SVC(C=1 / (1e-3 * N), kernel="linear", tol=1e-6)).fit(features, y)
    np.testing.assert_allclose(run.scores(new), peer.decision_function(onward), atol=3e-2)


@pytest.mark.parametrize("lam", [0.1, 2.0])
def test_svm_golden(lam):
    x, y = np.array([[1.0, 0], [-1, 0]]), np.array([1, -1])
    params = fit_to(Svm(tolerance=1e-12, iterations=1000), x, y, weight=2 * lam)
    np.testing.assert_allclose(params["weights"][:, 0], [min(1, 1 / (2 * lam)), 0], atol=1e-6)


@pytest.mark.parametrize(
    ("line", "peer", "positive"),
    [
        ("", naive_bayes.BernoulliNB(binarize=0.5), None),
        ("model.kind=multinomial dataset.positive=3", naive_bayes.MultinomialNB(), 3),
        ("model.kind=gaussian", naive_bayes.GaussianNB(), None),
    ],
)
def test_naive_bayes(train, line, peer, positive):
    run, (x, y, new) = train(f"model=naive_bayes dataset.limit={N} {line}"), arrays(positive=positive)
    expected, scores = peer.fit(x, y).predict_joint_log_proba(new), run.scores(new)
    differences = scores if positive else scores[:, 1:] - scores[:, :1]
    np.testing.assert_allclose(differences, expected[:, 1:] - expected[:, :1], rtol=1e-7, atol=1e-6)
    np.testing.assert_array_equal(run.predict(new), peer.predict(new))


def test_bayes_golden():
    """A word in 60% of spam and 5% of ham, where a fifth of messages are spam."""
    x = np.array([1.0] * 12 + [0] * 8 + [1] * 4 + [0] * 76)[:, None]
    params = fit_to(NaiveBayes(kind="auto", smoothing=1e-12, threshold=0.5), x, np.arange(100) < 20)
    joint = np.exp(params["weights"][0] + params["offsets"])
    assert joint[1] / joint.sum() == pytest.approx(0.75)


def test_kmeans(train):
    run, (x, _, _) = train(f"model=kmeans {ALL}"), arrays(limit=None, validation=0, test=0)
    total = run.results["objective"] * len(x)
    assert total == pytest.approx(cluster.KMeans(10, n_init=10, random_state=0).fit(x).inertia_, rel=0.01)
    peer = cluster.KMeans(10, init=run.params["centres"], n_init=1, tol=0).fit(x)  # already a fixed point
    assert total == pytest.approx(peer.inertia_, rel=1e-10)
    np.testing.assert_array_equal(run.predict(x), peer.labels_)


def test_kmeans_never_rises(train):
    runs = train(f"-m model=kmeans {DIGITS} model.starts=1 model.iterations=1,2,5")
    assert runs[0].results["objective"] > runs[1].results["objective"] > runs[2].results["objective"]


def test_pca(train):
    run, (x, _, _) = train(f"model=pca model.components=10 {ALL}"), arrays(limit=None, validation=0, test=0)
    assert run.results["train_loss"] * 1797 / 1796 == pytest.approx(1.2292581677, abs=1e-10)
    assert run.results["explained_variance"] == pytest.approx(0.738227, abs=1e-6)
    np.testing.assert_allclose(
        run.predict(x), decomposition.PCA(10, svd_solver="full").fit_transform(x), atol=1e-9
    )


def test_monomials_agree_with_ridge(train):
    line = "dataset=least_squares dataset.dim=4 dataset.noise=1 model=monomials model.degree=3"
    run, splits = train(f"{line} regularizer.l2.weight=0.01"), trial_of(line).problem.data
    expand = PolynomialFeatures(3).fit_transform
    peer = linear_model.Ridge(0.01 * 1000, fit_intercept=False).fit(expand(splits.train.x), splits.train.y)
    np.testing.assert_allclose(run.predict(splits.test.x), peer.predict(expand(splits.test.x)), atol=1e-9)


@pytest.mark.parametrize(("depth", "count"), [(2, 15), (3, 70), (4, 495)])
def test_monomials_contain_square_networks(depth, count):
    rng = np.random.default_rng(depth)
    x = y = rng.uniform(-1, 1, (2500, 4))
    for _ in range(depth - 1):
        y = (y @ rng.normal(size=(y.shape[1], 5)) / 2 + rng.normal(size=5) / 2) ** 2
    y = y @ rng.normal(size=5)
    solver = Monomials(degree=2 ** (depth - 1))
    params = fit_to(solver, x[:2000], y[:2000], "regression")
    assert len(params["weights"]) == count
    with jax.enable_x64(True):
        assert np.mean((solver.fitted(params)(x[2000:])[:, 0] - y[2000:]) ** 2) < 1e-22 * y.var()


def test_a_sweep_over_gamma_and_the_penalty_runs_side_by_side(train):
    line = f"-m model=kernel_ridge {DIGITS} model.gamma=0.05,0.1 regularizer.l2.weight=1e-3,1e-4"
    in_turn, together = train(line), train(f"{line} train.width=4")
    losses = [[run.results["val_loss"] for run in runs] for runs in (in_turn, together)]
    assert len(set(losses[0])) == 4
    np.testing.assert_allclose(*losses, rtol=1e-9)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model=svm optimizer=adam", "brings its own"),
        ("model=svm train.steps=5", "brings its own"),
        ("model=svm regularizer=none", "includes l2"),
        ("model=svm regularizer.l2.weight=0", "positive"),
        ("model=svm dataset=least_squares", "regression"),
        ("model=pca regularizer=l2", "takes no regularizer"),
        ("model=pca model.components=65", "more than"),
        ("model=kmeans model.clusters=2000", "more than"),
        ("model=kernel_ridge model.hard_centres=5000", "are some of model.centres"),
        ("model=kernel_ridge train.precision=bfloat16", "float32 or float64"),
        (
            "model=kernel_ridge dataset=least_squares dataset.rows=300000 model.centres=300000",
            "Lower model.centres",
        ),
        ("model=monomials model.degree=4", "814,385 monomials"),
        ("model=kernel_ridge dataset=quadratic", "whole objective"),
    ],
)
def test_refusals(line, message):
    with pytest.raises(Refusal, match=message):
        trial_of(line)


def test_predict_writes_a_column_for_each_component(train):
    run, (x, _, _) = train(f"model=pca {DIGITS}"), arrays()
    np.save("x.npy", x[:5])
    assert command(f"predict run={run.path} input=x.npy output=z.csv").returncode == 0
    np.testing.assert_allclose(pd.read_csv("z.csv")[["prediction_1", "prediction_2"]], run.predict(x[:5]))


@pytest.mark.parametrize(
    ("line", "least"),
    [
        ("model=naive_bayes dataset=text dataset.path={}/sms/SMSSpamCollection", 0.96),
        ("model=svm dataset=libsvm dataset.path={0}/libsvm/a9a dataset.test_path={0}/libsvm/a9a.t", 0.845),
    ],
    ids=["sms", "a9a"],
)
@pytest.mark.slow
def test_real_data(train, line, least):
    line = line.format(os.environ.get("LEARNLAB_DATA_DIR"))
    if not Path(line.rpartition("=")[2]).exists():
        pytest.skip("LEARNLAB_DATA_DIR does not hold this data")
    assert train(line).results["test_accuracy"] >= least


@pytest.mark.parametrize("model", ["svm", "kernel_ridge model.gamma=0.125"])
def test_the_margin_bound_uses_the_models_own_norm(train, model):
    run = train(f"model={model} {BINARY} regularizer.l2.weight=1e-2")
    found = learnlab.evaluate(run, ["analysis=bound"], quiet=True).summary
    penalty = run.results["objective"] - run.results["train_loss"]
    assert found["norm"] == pytest.approx((2 * penalty / 1e-2) ** 0.5)
    assert found["test_error"] == pytest.approx(1 - run.results["test_accuracy"])
    assert found["bound"] > found["test_error"]
