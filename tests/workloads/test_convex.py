import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from support import at_full_speed, flat, trial_of

from learnlab.data.dataset import Dataset, Split, Stored
from learnlab.errors import Refusal
from learnlab.losses import Logistic
from learnlab.models.linear import Linear
from learnlab.regularizers.l2 import L2
from learnlab.workloads import convex, design, newton
from learnlab.workloads.risk import empirical_risk


def test_least_squares_has_its_chosen_condition_and_the_closed_form_optimum():
    problem = trial_of("dataset=least_squares dataset.condition=50 dataset.noise=0.5").problem
    x, y = problem.data.train
    x = np.column_stack([x, np.ones(len(x))])
    best = np.linalg.lstsq(x, y)[0]
    facts = problem.facts
    assert (facts.smoothness, facts.convexity) == pytest.approx((1, 1 / 50))
    assert facts.example_smoothness == pytest.approx((x**2).sum(axis=1).max())
    assert facts.optimum == pytest.approx(np.mean((x @ best - y) ** 2) / 2, abs=1e-14)
    np.testing.assert_allclose(facts.minimizer["output"]["kernel"][:, 0], best[:-1], atol=1e-6)


def test_the_golden_logistic_optimum():
    class Centred(Dataset):
        def read(self):
            digits = load_digits()
            return Stored(
                Split((digits.data[:1792] - digits.data[:1792].mean(axis=0)) / 16, digits.target[:1792] < 5)
            )

    data = Centred(validation=0, test=0, normalize="unit_norm").load()
    problem = empirical_risk(data, Linear(bias=False), Logistic(), (L2(weight=1e-3),), "float64")
    assert convex.convex_facts(problem, data.checksum, True).optimum == pytest.approx(0.372149429, abs=1e-9)


@pytest.mark.parametrize("gram_features", [2048, 8], ids=["with X'X", "without"])
def test_softmax_optimum_agrees_with_scikit_learn(monkeypatch, tmp_path, gram_features):
    monkeypatch.setenv("LEARNLAB_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(design, "GRAM_FEATURES", gram_features)
    line = "model=linear model.bias=false dataset.normalize=none regularizer=l2 regularizer.l2.weight=0.01"
    problem = trial_of(line).problem
    x, y = problem.data.train.x.reshape(problem.size, -1).astype(float), problem.data.train.y
    peer = LogisticRegression(C=100 / len(y), fit_intercept=False, tol=1e-12, solver="newton-cg").fit(x, y)
    value = -peer.predict_log_proba(x)[np.arange(len(y)), y].mean() + 0.005 * np.sum(peer.coef_**2)
    assert problem.facts.optimum == pytest.approx(value, abs=1e-13)
    assert problem.facts.smoothness == pytest.approx(np.linalg.norm(x, 2) ** 2 / len(y) / 2 + 0.01)
    np.testing.assert_allclose(flat(problem.facts.minimizer), peer.coef_.T.ravel(), atol=1e-6)

    monkeypatch.setattr(newton, "solve", None)  # the second time comes from the cache
    assert trial_of(line).problem.facts.optimum == problem.facts.optimum


@pytest.mark.parametrize("line", ["model=linear", "model=linear loss=hinge regularizer=l2", "regularizer=l2"])
def test_no_gap_without_a_certificate(line):
    assert trial_of(line).problem.facts.optimum is None
    with pytest.raises(Refusal, match=r"train\.optimum=true needs"):
        trial_of(f"{line} train.optimum=true")


@pytest.mark.slow
def test_the_mnist_optimum(mnist):
    run = at_full_speed("experiment=mnist_logistic train.epochs=10")
    assert run.record["problem"]["facts"]["optimum"] == pytest.approx(0.360625508851, abs=1e-12)
    assert 0 < run.results["gap"] < 1e-8


def test_a_linear_model_on_a_full_batch_stays_under_its_lyapunov_bound(train):
    line = (
        "model=linear regularizer=l2 regularizer.l2.weight=0.01 train.batch_size=full train.precision=float64"
    )
    metrics = train(f"{line} optimizer=acc_sgd_strong optimizer.lr=auto optimizer.lyapunov=true").metrics
    assert all(metrics["gap"] <= metrics["lyapunov"])
    assert all(metrics["lyapunov"] <= metrics["bound"] * (1 + 1e-9))
    assert metrics["bound"].iloc[-1] < metrics["bound"][0] / 2
