"""GECO against NumPy and scikit-learn."""

import jax
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import learnlab
from learnlab.data.synthetic.teacher import Teacher
from learnlab.lectures.geco import atoms

PRESET = "experiment=geco_teacher"
EXACT = f"{PRESET} train.precision=float64"
CUBIC = f"{PRESET} dataset.kind=cubic dataset.dim=10 dataset.units=3"


def examples(**changes):
    settings = {"kind": "square", "units": 5, "dim": 20, "rows": 2000, "test_rows": 1, "data_seed": 0}
    x, y = Teacher(**settings | changes, random_labels=False).read().train
    return x.astype(float), y


def design(x, directions):
    return np.column_stack([x, np.ones(len(x)), (x @ directions) ** 2])


def parts(run):
    """The directions, and the coefficients in the order of `design`."""
    affine, a = run.params["affine"], run.params["output"]["kernel"][:, 0]
    return run.params["factors"]["0"]["kernel"], np.r_[affine["kernel"][:, 0], affine["bias"], a]


def relative_risk(run):
    """After each round, against the affine fit."""
    return (run.metrics["train_loss"][1:] / run.metrics["train_loss"][1]).to_numpy()


def test_rounds_match_numpy_and_keep_their_guarantees(train):
    run, (x, y) = train(f"{EXACT} model.width=12 train.steps=13"), examples()
    directions, risks, slopes, decreases = np.empty((20, 0)), [], [], []
    for _ in range(13):
        features = design(x, directions)
        residuals = features @ np.linalg.lstsq(features, y)[0] - y
        values, vectors = np.linalg.eigh(x.T * residuals @ x / len(x))
        slope, v = abs(values).max(), vectors[:, abs(values).argmax()]
        directions = np.column_stack([directions, v])
        risks.append(np.mean(residuals**2) / 2)
        slopes.append(slope)
        decreases.append(slope**2 / (2 * np.mean((x @ v) ** 4)))
    found = run.metrics["objective"][1:].to_numpy()
    np.testing.assert_allclose(found, risks, rtol=1e-8)
    np.testing.assert_allclose(run.metrics["slope"][2:], slopes[:-1], rtol=1e-8)
    assert run.metrics["units"].tolist() == [0, *range(13)]
    assert (-np.diff(found) >= decreases[:-1]).all()
    assert (found[1:] <= 2 * 5**2 / np.arange(1, 13)).all()

    directions, w = parts(run)
    assert w[21:].min() < 0 < w[21:].max()
    np.testing.assert_allclose(np.linalg.norm(directions, axis=0), 1)
    moment = x.T * (run.scores(x)[:, 0] - y) @ x / len(x)
    np.testing.assert_allclose(np.diag(directions.T @ moment @ directions), 0, atol=1e-14)
    # Each step evaluates the network, solves one system in two passes, and but for the first builds M.
    assert run.metrics["grad_evals"].iloc[-1] == 2000 * (13 * (1 + 1 + 2) + 12)


def test_the_moment_gives_the_derivative_in_a_new_coefficient():
    rng = np.random.default_rng(0)
    x, y, f, v = rng.normal(size=(50, 4)), rng.choice([-1, 1], 50), rng.normal(size=50), rng.normal(size=4)
    above, below = (np.logaddexp(0, -y * (f + a * (x @ v) ** 2)).mean() for a in (1e-6, -1e-6))
    moment = atoms.moment(x, -y / (1 + np.exp(y * f)) / 50)
    assert v @ moment @ v == pytest.approx((above - below) / 2e-6)


def test_it_learns_a_square_teacher_in_float32(train):
    run = train(PRESET)
    assert relative_risk(run)[5] > 1e-3  # five units are not found in five rounds
    assert relative_risk(run)[40] < 1e-5
    assert run.results["test_loss"] < 1e-5 * run.metrics["train_loss"][1]


def test_the_span_refit_reaches_the_best_quadratic_in_as_many_rounds_as_inputs(train):
    line = f"{EXACT} optimizer.refit=span dataset.kind=relu dataset.dim=6 model.width=8 train.steps=9"
    plain, ridged = train(f"-m {line} regularizer=l2 regularizer.l2.weight=0,0.3")
    x, y = examples(kind="relu", dim=6)
    features = np.column_stack([x, np.ones(len(x)), (x[:, :, None] * x[:, None]).reshape(len(x), -1)])
    for run, weight in ((plain, 0), (ridged, 0.3)):
        best = np.linalg.lstsq(features.T @ features / 2000 + weight * np.eye(43), y @ features / 2000)[0]
        least = np.mean((features @ best - y) ** 2) / 2 + weight / 2 * (best @ best + 8)
        objective = run.metrics["objective"].to_numpy()
        np.testing.assert_allclose(objective[7:], least)
        assert (np.diff(objective[:8]) < 0).all()
        directions, w = parts(run)
        np.testing.assert_allclose(directions * w[7:] @ directions.T, best[7:].reshape(6, 6), atol=1e-9)


def test_the_logistic_refit_is_logistic_regression_on_the_units(train):
    line = f"{EXACT} dataset.task=classification model.width=6 train.steps=7"
    ridged, bare = train(f"-m {line} regularizer=l2 regularizer.l2.weight=1e-4,0")
    (x, y), (directions, w) = examples(task="classification"), parts(ridged)
    reference = LogisticRegression(C=5, fit_intercept=False, solver="newton-cholesky", tol=1e-12)
    np.testing.assert_allclose(w, reference.fit(design(x, directions), y).coef_[0], atol=1e-6)
    assert (np.diff(ridged.metrics["objective"]) < 0).all()
    assert bare.results["test_accuracy"] > 0.95


@pytest.mark.long
def test_depth_three_learns_a_cubic_teacher_that_depth_two_cannot(train):
    deep, shallow = (relative_risk(train(f"{CUBIC} model.depth={depth}")) for depth in (3, 2))
    assert (np.diff(deep) < 0).all()
    assert deep[-1] < 1e-3
    assert shallow[-1] > 0.05


def test_the_cubic_search_finds_a_planted_tensor():
    # With these points and slopes, sum_i slopes_i x_i x_i x_i is 3 e_0^3 - 2 e_1^3 + e_2^3.
    x, slopes = np.eye(3, dtype="f"), np.array([3, -2, 1], "f")
    found = atoms.cubic(x, slopes, jax.random.key(0), restarts=5, sweeps=10)
    np.testing.assert_allclose(abs(found), [[1, 0, 0]] * 3, atol=1e-6)


def test_binary_mnist(train, mnist):
    run = train("experiment=geco_mnist dataset.limit=2000 loss=squared model.width=3 train.steps=4")
    assert run.metrics["val_accuracy"].iloc[-1] > run.metrics["val_accuracy"][1] + 0.03


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("optimizer=geco", "Add model=polynomial"),
        ("optimizer=geco dataset=quadratic", "has no examples"),
        ("optimizer=geco model=polynomial", "dataset.positive"),
        (f"{PRESET} dataset.task=classification loss=hinge", "smooth loss"),
        (f"{PRESET} regularizer=l1", "no regularizer but"),
        (f"{PRESET} train.batch_size=32", "train.batch_size=full"),
        (f"{PRESET} train.precision=bfloat16", "float32 or float64"),
        (f"{PRESET} train.steps=62", "Raise model.width"),
        (f"{PRESET} model.width=20000", "the limit is 16,384"),
        (f"{PRESET} model.depth=3 optimizer.refit=span", "model.depth=2"),
        (f"{PRESET} model.init_scale=1", "init_scale=auto"),
        (f"{PRESET} optimizer.sweeps=3", "model.depth=3"),
    ],
)
def test_refusals(train, line, message):
    with pytest.raises(learnlab.Refusal, match=message):
        train(line)
