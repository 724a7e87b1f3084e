import numpy as np
import pytest
from scipy import special

from learnlab.analysis.subject import Subject

LINE = "analysis=implicit_regularizer analysis.limit=300 analysis.transformation="


@pytest.fixture
def parts(linear):
    """The weights, the inputs and their margins."""
    x, y = Subject(linear, False).split("train", 300)
    x, w = x.reshape(300, -1), linear.params["output"]["kernel"][:, 0]
    return w, x, y * (x @ w + linear.params["output"]["bias"])


@pytest.mark.parametrize("name", ["fgsm", "fgsm analysis.norm=l2", "gradient"])
def test_gradient_moves_against_closed_forms(linear, evaluate, parts, name):
    w, _, margin = parts
    summary, slope = evaluate(linear, LINE + name).summary, special.expit(-margin)
    drop = 0.01 * {"fgsm": np.abs(w).sum(), "gradient": slope * (w @ w)}.get(name, np.linalg.norm(w))
    assert summary["measured"] == pytest.approx(
        np.mean(np.logaddexp(0, drop - margin) - np.logaddexp(0, -margin))
    )
    assert summary["predicted"] == pytest.approx(np.mean(slope * drop))


@pytest.mark.parametrize("name", ["noise", "dropout"])
@pytest.mark.long
def test_noise_is_predicted_by_the_curvature(linear, evaluate, parts, name):
    w, x, margin = parts
    summary = evaluate(linear, f"{LINE}{name} analysis.strength=0.01 analysis.samples=100").summary
    variance = (
        0.01**2 * (w @ w)
        if name == "noise"
        else 0.01 / 0.99 * (x - np.asarray(linear.predictor.normalizer.mean)) ** 2 @ w**2
    )
    expected = np.mean(special.expit(margin) * special.expit(-margin) * variance / 2)
    assert summary["predicted"] == pytest.approx(expected, rel=0.1)
    assert summary["measured"] == pytest.approx(summary["predicted"], rel=0.1)


def test_each_order_leaves_a_smaller_remainder_for_rotation(linear, evaluate):
    curve = evaluate(linear, LINE + "rotation analysis.strength=1", draw=True).summary["curve"]
    first, second = (
        np.abs(np.subtract(curve["measured"], curve[name])) for name in ("first_order", "second_order")
    )
    np.testing.assert_allclose(first[1:] / first[:-1], 4, rtol=0.05)
    assert np.all(second < first / 20)


@pytest.mark.long
def test_mixup_against_its_definition(linear, evaluate, parts):
    y, rng = Subject(linear, False).split("train", 300).y, np.random.default_rng(0)
    f, (i, j), s = y * parts[2], rng.integers(300, size=(2, 400_000)), rng.beta(0.2, 0.2, 400_000)
    mixed = (1 - s) * f[i] + s * f[j]
    loss = (1 - s) * np.logaddexp(0, -y[i] * mixed) + s * np.logaddexp(0, -y[j] * mixed)
    summary = evaluate(linear, LINE + "mixup analysis.samples=100").summary
    assert summary["measured"] == pytest.approx(loss.mean() - np.logaddexp(0, -parts[2]).mean(), rel=0.05)
    assert summary["predicted"] < 2 * summary["measured"]
