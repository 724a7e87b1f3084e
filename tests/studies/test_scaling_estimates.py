"""Speed-ups, trends, forecasts and critical batch sizes, on curves whose answers are known."""

import numpy as np
import pytest

from learnlab.studies.scaling import estimates
from learnlab.studies.scaling.estimates import Reached, length_to_reach

LENGTHS = np.array([0.25, 0.5, 1, 2, 4])
SIZES = np.array([1e4, 3e4, 1e5, 3e5])


def loss(length):
    return 1.6 + 0.6 * length**-0.4


@pytest.mark.parametrize("length", [0.3, 0.5, 0.8, 1.4, 3.1])
def test_the_length_to_a_loss_is_found_within_its_stated_error(length):
    found = length_to_reach(LENGTHS, loss(LENGTHS), loss(length))
    assert not found.beyond and abs(found.log_length - np.log(length)) <= min(0.01, found.error) + 1e-12


def test_a_loss_outside_the_runs_gives_a_bound():
    above, below = (length_to_reach(LENGTHS, loss(LENGTHS), loss(length)) for length in (9, 0.1))
    assert (above.beyond, np.exp(above.log_length), below.beyond, np.exp(below.log_length)) == (
        1,
        4,
        -1,
        0.25,
    )
    assert estimates.speedup([above, above, Reached(np.log(3.9))], 0.05).high == np.inf
    assert estimates.speedup([below] * 3, 0.05).low == 0


@pytest.mark.parametrize("fault", [np.nan, 3.0])
def test_a_bad_run_of_the_reference_flatters_no_method(fault):
    losses = np.where(LENGTHS == 2, fault, loss(LENGTHS))
    assert np.exp(length_to_reach(LENGTHS, losses, loss(1.5)).log_length) == pytest.approx(1.5, rel=0.03)


def noisy(speedup, rng, noise=0.01):
    """Five repeats' lengths to reach a method's loss."""
    return [
        length_to_reach(
            LENGTHS, loss(LENGTHS) + rng.normal(0, noise, 5), loss(speedup) + rng.normal(0, noise)
        )
        for _ in range(5)
    ]


@pytest.mark.parametrize("truth", [1, 1.4])
def test_the_interval_holds_the_true_speedup_at_about_its_level(truth):
    rng = np.random.default_rng(0)
    found = [estimates.speedup(noisy(truth, rng), 0.05) for _ in range(300)]
    assert 0.93 <= np.mean([own.low <= truth <= own.high for own in found]) <= 0.995


@pytest.mark.parametrize(
    ("speedups", "noise", "word"),
    [
        ([2, 1.7, 1.4, 1.1], 0.01, "fades"),
        ([1, 1.3, 1.7, 2], 0.01, "grows"),
        ([1.4] * 4, 0.003, "holds"),
        ([1.4] * 4, 0.05, estimates.UNTOLD),
        ([9, 3, 2, 1.5], 0.003, "fades"),  # the bound hides only more fading
        ([9] * 4, 0.003, estimates.UNTOLD),  # and is no proof that it holds
    ],
)
def test_trends(speedups, noise, word):
    rng = np.random.default_rng(1)
    assert estimates.trend(SIZES, [noisy(own, rng, noise) for own in speedups], 0.05)[0] == word


def test_a_forecast_extends_a_power_law_with_a_floor_and_needs_three_rungs():
    rng, law = np.random.default_rng(0), lambda size: 1.5 + 9 * size**-0.25
    values = law(SIZES) + rng.normal(0, 0.002, (5, 4))
    found = estimates.forecast(SIZES, values, 1e6, estimates.power_law_with_floor, 0.05)
    assert found.value == pytest.approx(law(1e6), abs=0.01) and found.low < law(1e6) < found.high < law(3e5)
    assert np.isnan(estimates.forecast(SIZES[:2], values[:, :2], 1e5, estimates.power_law, 0.05).value)


def test_the_critical_batch_size_doubles_the_tokens_and_is_open_where_none_are_wasted():
    sizes, noises = np.array([4.0, 16, 64, 256]), np.random.default_rng(0).lognormal(0, 0.03, (200, 5, 4))
    found = [estimates.critical_batch_size(sizes, 1e5 * (1 + sizes / 50) * noise, 0.05) for noise in noises]
    assert np.mean([40 < own.low < 50 < own.high < 62 for own in found]) > 0.9
    assert (
        np.mean([estimates.critical_batch_size(sizes, noise, 0.05).high == np.inf for noise in noises]) > 0.9
    )
