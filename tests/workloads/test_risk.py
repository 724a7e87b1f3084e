import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from learnlab.data.builtin.digits import Digits
from learnlab.interfaces import Regularizer
from learnlab.losses import Squared
from learnlab.models.mlp import Mlp
from learnlab.workloads.risk import empirical_risk

CONVEX = (
    "model=linear model.bias=false dataset.normalize=unit_norm regularizer=l2 regularizer.l2.weight=0.01 "
    "optimizer=nesterov optimizer.lr=0.9 optimizer.mu=0.01 train.steps=300 train.eval_every=300 "
    "train.precision=float64"
)


def unit_rows(split):
    x = split.x.reshape(len(split.x), -1).astype(float)
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def test_logistic_regression_agrees_with_scikit_learn(train):
    run = train(f"{CONVEX} dataset.positive=[0,1,2,3,4]")
    splits = Digits(positive=(0, 1, 2, 3, 4)).load().splits
    x, y = unit_rows(splits.train), splits.train.y
    peer = LogisticRegression(C=1 / (0.01 * len(y)), fit_intercept=False, tol=1e-12, solver="newton-cg").fit(
        x, y
    )
    w = peer.coef_[0]
    np.testing.assert_allclose(run.params["output"]["kernel"][:, 0], w, atol=1e-8)
    assert run.results["objective"] == pytest.approx(
        np.logaddexp(0, -y * (x @ w)).mean() + 0.005 * w @ w, abs=1e-12
    )
    assert run.results["val_accuracy"] == peer.score(unit_rows(splits.val), splits.val.y)
    np.testing.assert_array_equal(run.predict(splits.test.x), peer.predict(unit_rows(splits.test)))


def test_ridge_regression_agrees_with_scikit_learn(train):
    run = train(f"{CONVEX} dataset.task=regression")
    splits = Digits(task="regression").load().splits
    peer = Ridge(0.01 * len(splits.train.y), fit_intercept=False).fit(unit_rows(splits.train), splits.train.y)
    expected = peer.predict(unit_rows(splits.test))
    np.testing.assert_allclose(run.predict(splits.test.x), expected, atol=1e-8)
    assert run.results["test_loss"] == pytest.approx(np.mean((expected - splits.test.y) ** 2) / 2)
    assert "test_accuracy" not in run.results


class EverySlot(Regularizer):
    def perturb(self, batch, model, key):
        return batch._replace(x=batch.x + 1)

    def hidden(self, activations, key):
        return 2 * activations

    def example_penalty(self, batch, model, key):
        return batch.x.sum(axis=(1, 2, 3))

    def penalty(self, params):
        return 7.0


def test_a_regularizer_acts_in_training_and_only_its_parameter_penalty_in_evaluation():
    data = Digits(task="regression", normalize="none", limit=20).load()
    model = Mlp(hidden=(3,), activation="tanh", init_scale=1.0)
    problem = empirical_risk(data, model, Squared(), (EverySlot(),), "float32")
    params = problem.init(jax.random.key(0))
    x, y = data.splits.train.x.reshape(20, -1), data.splits.train.y
    first, second = (np.asarray(params["layers"][i]["kernel"]) for i in (0, 1))

    def risk(x, gain):
        return np.mean(((gain * np.tanh(x @ first) @ second)[:, 0] - y) ** 2) / 2

    found = problem.objective(params, problem.batch(jnp.arange(20)), jax.random.key(0))
    assert found == pytest.approx(risk(x + 1, 2) + (x + 1).sum(axis=1).mean() + 7, rel=1e-5)
    assert problem.measure(params)["objective"] == pytest.approx(risk(x, 1) + 7, rel=1e-5)
