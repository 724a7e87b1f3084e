import itertools
from dataclasses import replace
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from learnlab.analysis.subject import Subject
from learnlab.interfaces import Fitted
from learnlab.lectures.bounds.bound import Bound
from learnlab.lectures.bounds.capacity import _layers, family
from learnlab.lectures.bounds.inequalities import (
    Capacity,
    hoeffding,
    margin_bounds,
    mcdiarmid,
    rademacher_terms,
    share,
)
from learnlab.lectures.bounds.random_signs import linear_complexity

BOUND = Bound(delta=0.05, sign_examples=100, sign_steps=50, seed=0)


@pytest.mark.parametrize(
    ("count", "eps", "violation"), [(100, 0.2716203031, 0.0066371205), (1000, 0.0858938817, 0.0071594771)]
)
def test_hoeffding_golden(count, eps, violation):
    width = hoeffding(count, 0.05, span=2)
    assert width == pytest.approx(eps, abs=1e-10)
    assert width == pytest.approx(mcdiarmid(np.sum(np.full(count, 2 / count) ** 2), 0.05))
    heads = np.arange(count + 1)
    beyond = np.abs(2 * heads / count - 1) >= width
    assert stats.binom.pmf(heads[beyond], count, 0.5).sum() == pytest.approx(violation, abs=1e-10)


def test_linear_complexity_golden_and_its_independence_of_dimension():
    points, signs = np.array([[1, 0], [0, 1], [1, 1], [1, -1]]), list(itertools.product((-1, 1), repeat=4))
    assert linear_complexity(points, np.array(signs)) == pytest.approx(0.5720614028, abs=1e-10)
    rng = np.random.default_rng(0)
    for dimension, expected in ((2, 0.089), (20, 0.099), (200, 0.1), (2000, 0.1)):
        x = rng.normal(size=(100, dimension))
        x /= np.linalg.norm(x, axis=1, keepdims=True)
        assert linear_complexity(x, rng.choice((-1, 1), (2000, 100))) == pytest.approx(expected, abs=0.003)


def test_the_factor_of_two_is_needed():
    """All 0/1 losses on 100,000 points, of which 200 are drawn: the worst gap is 0.998, and Rhat is 1/2."""
    complexity, confidence = rademacher_terms(0.5, 200, 0.05)
    assert complexity / 2 + confidence < 0.998 < complexity + confidence


def test_the_union_bound_spends_delta_once():
    assert 0.998 < share(np.arange(-2000, 2001)[:, None], np.arange(2000)).sum() < 1


def test_the_margin_bound_ignores_scale_and_costs_little_more_than_one_fixed_in_advance():
    margins = np.random.default_rng(0).normal(2, 1, 50_000)
    bounds = margin_bounds(margins, Capacity(3.0, 0.01, 0.5, 0.004), 0.05)
    scaled = margin_bounds(7 * margins, Capacity(21.0, 0.01, 3.5, 0.004), 0.05)
    np.testing.assert_allclose(scaled.total, bounds.total)
    fixed = np.array(
        [
            np.clip(1 - margins / rho, 0, 1).mean()
            + 2 * (3 * 0.01 + 0.5 * 0.004) / rho
            + 3 * np.sqrt(np.log(40) / 1e5)
            for rho in bounds.rho
        ]
    )
    assert np.all(bounds.total > fixed)
    assert bounds.total.min() < fixed.min() + 0.025


@pytest.mark.long
def test_a_linear_models_bound_from_its_parts(trained, evaluate):
    run = trained(
        "model=linear dataset.positive=[0] regularizer=l2 regularizer.l2.weight=0.05 "
        "optimizer=adam optimizer.lr=0.01"
    )
    summary, data = evaluate(run, "analysis=bound", draw=True).summary, Subject(run, False).data
    x, y = data.train.x.reshape(-1, 64).astype(float), data.train.y
    # The model on raw inputs, found by asking it.
    b, *rest = run.scores(np.r_[np.zeros((1, 64)), np.eye(64)].reshape(-1, 8, 8, 1))[:, 0]
    w, rho = np.array(rest) - b, summary["rho"]
    assert summary["norm"] == pytest.approx(np.linalg.norm(w), rel=1e-4)
    assert summary["ramp_loss"] == pytest.approx(np.clip(1 - y * (x @ w + b) / rho, 0, 1).mean(), rel=1e-3)
    least = 2 * (np.linalg.norm(w) * np.linalg.norm(x) + abs(b) * np.sqrt(len(y))) / (rho * len(y))
    assert least < summary["complexity_term"] < 1.1 * least
    assert summary["test_error"] == pytest.approx(1 - run.results["test_accuracy"])
    assert summary["holdout_bound"] == pytest.approx(summary["test_error"] + np.sqrt(np.log(40) / 718))
    assert summary["test_error"] < summary["bound"] < 1
    assert not summary["vacuous"]
    assert summary["unit_ball_complexity_estimate"] < np.linalg.norm(x[:1000]) / 1000
    assert 0 < summary["random_sign_fit_estimate"] < 0.4  # 65 weights cannot memorize 1,000 signs


def test_a_networks_bound_is_called_vacuous(mlp):
    subject = Subject(mlp, False)
    findings = replace(BOUND, sign_examples=30, sign_steps=400)(subject)
    assert (findings.summary["family"], findings.summary["vacuous"]) == ("relu_network", True)
    assert "vacuous" in findings.warnings[0]
    assert findings.summary["random_sign_fit_estimate"] == 1

    # The network without biases or normalizer whose norms the bound multiplies is the trained one.
    x, product = np.c_[subject.data.test.x.reshape(-1, 64), np.ones(359)], 1
    *inner, (weights, bias) = _layers(subject.predictor)
    for w, b in inner:
        matrix = np.c_[np.r_[w, b[None]], np.eye(len(w) + 1)[-1]]
        x, product = np.maximum(x @ matrix, 0), product * np.linalg.norm(matrix)
    matrix = np.r_[weights, bias[None]]
    np.testing.assert_allclose(x @ matrix, mlp.scores(subject.data.test.x), atol=1e-4)
    assert findings.summary["norm"] == pytest.approx(product * np.linalg.norm(matrix))

    fitted = subject.predictor.fitted
    network = replace(fitted.network, model=replace(fitted.network.model, activation="square"))
    subject.predictor = replace(subject.predictor, fitted=replace(fitted, network=network))
    assert family(subject) is None


class LinearKernel(Fitted):
    def __call__(self, x):
        return x.reshape(len(x), -1) @ self.params["kernel"] + self.params["bias"]

    def norms(self):
        return jnp.linalg.norm(self.params["kernel"], axis=0)

    def offsets(self):
        return self.params["bias"]

    def diagonal(self, x):
        return jnp.sum(x.reshape(len(x), -1) ** 2, axis=1)


@pytest.mark.parametrize("normalize", ["none", "standard"])
def test_a_kernel_machine_is_bounded_through_its_three_methods(trained, normalize):
    run = trained("model=linear optimizer=adam optimizer.lr=0.01")
    subject = Subject(run, False)
    subject.predictor = replace(
        subject.predictor, normalizer=replace(subject.predictor.normalizer, kind=normalize)
    )
    as_linear = family(subject).capacity
    subject.predictor = replace(subject.predictor, fitted=LinearKernel(params=run.params["output"]))
    problem = SimpleNamespace(data=subject.data._replace(test=None), size=subject.problem.size)
    subject.job = SimpleNamespace(encoding=None, trial=SimpleNamespace(problem=problem))
    summary = BOUND(subject).summary
    if normalize == "none":
        assert (summary["family"], summary["holdout_bound"]) == ("kernel", None)
        assert family(subject).capacity == pytest.approx(as_linear, rel=1e-5)
    else:  # the kernel depends on the sample, through the moments that standardize its inputs
        assert (family(subject), summary["bound"]) == (None, 1)
