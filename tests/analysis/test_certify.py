import numpy as np
import pytest
from scipy import stats

from learnlab.analysis.certify import decisive, lower_confidence, radii


def test_goldens():
    hits = np.array([990, 1000, 520, 0])
    np.testing.assert_allclose(
        lower_confidence(hits, 1000, 0.001)[[0, 1, 3]], [0.9760361872, 0.001**0.001, 0]
    )
    np.testing.assert_allclose(radii(hits, 1000, 0.25, 0.001), [0.4945023955, 0.6158156537, 0, 0])


def test_at_a_known_distance_the_radius_is_too_large_with_chance_at_most_delta():
    hits = np.arange(1001)
    chances, radius = stats.binom.pmf(hits, 1000, stats.norm.cdf(0.3 / 0.25)), radii(hits, 1000, 0.25, 0.001)
    assert 0.0005 < chances[radius > 0.3].sum() <= 0.001
    assert chances @ radius == pytest.approx(0.260, abs=0.001)


def test_prediction_is_a_two_sided_binomial_test():
    votes = np.array([[first, 7, 100 - first] for first in range(20, 81)])
    expected = [stats.binomtest(first, 100).pvalue <= 0.01 for first in range(20, 81)]
    np.testing.assert_array_equal(decisive(votes, 0.01), expected)


@pytest.mark.long
def test_a_linear_classifiers_radii_keep_within_its_margins_at_the_stated_rate(linear, evaluate):
    line = "analysis=certify analysis.sigma=0.3 analysis.samples=601 analysis.delta=0.1 analysis.limit=null"
    found, w = evaluate(linear, f"{line} analysis.split=train", draw=True), linear.params["output"]["kernel"]
    table = found.examples
    clean = evaluate(linear, "analysis=fgsm analysis.eps=0 analysis.split=train").examples
    distance = (clean["clean_margin"] * table["label"] * table["prediction"] / np.linalg.norm(w)).to_numpy()

    # Each count is binomial, with the chance that the distance to the boundary gives.
    chance = stats.norm.cdf(distance / 0.3)
    z = (table["hits"] - 601 * chance) / np.sqrt(601 * chance * (1 - chance))
    assert (z.mean(), z.std()) == pytest.approx((0, 1), abs=0.1)
    assert 0.05 < np.mean(table["radius"] > distance.clip(0)) < 0.1 + 2 * np.sqrt(0.09 / len(table))
    assert 0 < table["abstained"].sum() == (table["radius"] == 0).sum()
    right = table["label"] == table["prediction"]
    curve = found.summary["curve"]
    assert curve["certified_accuracy"] == [np.mean(right & (table["radius"] > r)) for r in curve["radius"]]
    assert found.summary["certified_accuracy"] == pytest.approx(curve["certified_accuracy"][0])
    assert "not trained with" in found.summary["warnings"][0]
