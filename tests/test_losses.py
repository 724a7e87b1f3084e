import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp
from sklearn import metrics

from learnlab import losses
from learnlab.errors import Refusal
from learnlab.interfaces import Schema

RNG = np.random.default_rng(0)
SCORES, LABELS = 3 * RNG.normal(size=(500, 5)).astype("f"), RNG.integers(5, size=500)
SIGNS = RNG.choice([-1, 1], 500)
OWN = SCORES[np.arange(500), LABELS]


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def test_several_classes():
    close(losses.CrossEntropy()(SCORES, LABELS), logsumexp(SCORES, axis=1) - OWN)
    close(losses.MaxMargin()(SCORES, LABELS), SCORES.max(axis=1) - OWN)
    close(losses.Hinge()(SCORES, LABELS).mean(), metrics.hinge_loss(LABELS, SCORES))
    close(losses.Squared()(SCORES, LABELS), ((SCORES - np.eye(5)[LABELS]) ** 2).sum(axis=1) / 2)


def test_one_output():
    f = SCORES[:, :1]
    close(losses.Logistic()(f, SIGNS), np.logaddexp(0, -SIGNS * f[:, 0]))
    close(losses.Hinge()(f, SIGNS).mean(), metrics.hinge_loss(SIGNS, f[:, 0]))
    close(losses.Squared()(f, OWN), (f[:, 0] - OWN) ** 2 / 2)


def test_which_losses_bound_the_error():
    wrong = ~np.asarray(losses.correct(SCORES, LABELS))
    np.testing.assert_array_equal(wrong, SCORES.argmax(axis=1) != LABELS)
    entropy, margin = losses.CrossEntropy()(SCORES, LABELS), losses.MaxMargin()(SCORES, LABELS)
    assert np.all(losses.Hinge()(SCORES, LABELS) >= wrong)
    assert np.all(entropy / np.log(2) >= wrong)
    assert np.any(margin < wrong)
    assert np.all((margin <= entropy + 1e-5) & (entropy <= margin + np.log(5) + 1e-5))


def test_extreme_scores():
    close(losses.CrossEntropy()(jnp.array([[1e4, -1e4, 0.0]]), jnp.array([1])), [2e4])
    close(losses.Logistic()(jnp.array([[1e4], [1e4]]), jnp.array([1, -1])), [0, 1e4])
    assert not losses.correct(jnp.array([[jnp.nan, 0.0]]), jnp.array([0])).any()
    assert not losses.correct(jnp.array([[0.0], [jnp.nan]]), jnp.array([1, -1])).any()


def test_a_loss_refuses_a_task_that_it_does_not_fit():
    regression = Schema(task="regression", shape=(2,), classes=(), pixel_max=None)
    for loss in (losses.CrossEntropy(), losses.Logistic(), losses.Hinge(), losses.MaxMargin()):
        with pytest.raises(Refusal, match="loss=squared"):
            loss.prepare(regression)
    assert losses.Automatic().prepare(regression) == losses.Squared()
