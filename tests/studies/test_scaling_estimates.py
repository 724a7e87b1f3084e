"""Speed-ups, trends, forecasts and critical batch sizes, on curves whose answers are known."""

import numpy as np
import pytest
import scipy

from learnlab.studies.scaling import estimates
from learnlab.studies.scaling.means import Means

LENGTHS = np.array([0.25, 0.5, 1, 2, 4])
SIZES = np.array([1e4, 3e4, 1e5, 3e5])


def loss(length):
    return 1.6 + 0.6 * length**-0.4


def measured(reference, own, lengths=LENGTHS):
    """From a row for each repeat."""
    return estimates.speedup(lengths, Means.paired(reference), Means.paired(own.reshape(-1, 1)), 0.05)


def exact(losses, target, lengths=LENGTHS):
    return measured(np.tile(losses, (3, 1)), np.full(3, target), lengths)


def noisy(speedup, rng, noise=0.01, luck=0.0, lengths=LENGTHS):
    """From five repeats, all of whose runs share their seed's `luck`."""
    shared = rng.normal(0, luck, (5, 1))
    reference, own = (loss(at) + shared + rng.normal(0, noise, (5, np.size(at))) for at in (lengths, speedup))
    return measured(reference, own, lengths)


@pytest.mark.parametrize("length", [0.2, 0.3, 0.5, 0.8, 1.4, 3.1, 5])
def test_the_length_to_a_loss_is_found_within_its_stated_error(length):
    found = exact(loss(LENGTHS), loss(length))
    assert not found.beyond and found.interval.value == pytest.approx(length, rel=0.015)
    assert 0.9 * length < found.interval.low < length < found.interval.high < 1.1 * length
    within = estimates.length_to_reach(LENGTHS, loss(LENGTHS), loss(length))
    assert within == pytest.approx(length, rel=0.01) if 0.25 < length < 4 else np.isnan(within)


def test_a_loss_far_outside_the_runs_gives_a_bound():
    above, below = (exact(loss(LENGTHS), loss(length)) for length in (9, 0.1))
    assert (above.beyond, below.beyond) == (1, -1)
    assert above.interval == pytest.approx((4, 4, np.inf), rel=0.011)
    assert below.interval == pytest.approx((0.25, 0, 0.25), rel=0.011)
    assert exact(loss(LENGTHS[1:3]), loss(1.2), LENGTHS[1:3]).beyond == 1  # two runs show no curvature


@pytest.mark.parametrize("fault", [np.nan, 3.0])
def test_a_bad_run_of_the_reference_flatters_no_method(fault):
    losses = np.where(LENGTHS == 2, fault, loss(LENGTHS))
    assert exact(losses, loss(1.5)).interval.value == pytest.approx(1.5, rel=0.03)


def test_a_reference_that_stops_improving_is_not_extrapolated():
    found = exact(loss(np.minimum(LENGTHS, 2)), loss(2.2))
    assert found.beyond == 1 and found.interval.high == np.inf


@pytest.mark.parametrize("lengths", [LENGTHS, LENGTHS[1:4]])
@pytest.mark.parametrize("truth", [0.7, 1, 1.4, 2.1])
def test_the_interval_holds_the_true_speedup_at_about_its_level(truth, lengths):
    rng = np.random.default_rng(0)
    found = [noisy(truth, rng, lengths=lengths).interval for _ in range(200)]
    assert 0.93 <= np.mean([own.low <= truth <= own.high for own in found]) <= 0.995


def test_the_luck_that_a_repeats_runs_share_does_not_widen_the_interval():
    plain, lucky = (noisy(1.4, np.random.default_rng(0), 0.003, luck).interval for luck in (0, 0.03))
    assert lucky.high / lucky.low == pytest.approx(plain.high / plain.low, rel=0.02)


def test_a_speedup_is_detected_when_a_paired_t_test_of_the_losses_is():
    rng, agreed = np.random.default_rng(0), []
    for _ in range(100):
        reference, own = loss(LENGTHS) + rng.normal(0, 0.01, (5, 5)), loss(1.08) + rng.normal(0, 0.01, 5)
        test = scipy.stats.ttest_rel(np.log(reference[:, 2]), np.log(own), alternative="greater")
        agreed.append((test.pvalue < 0.025, measured(reference, own).interval.low > 1))
    assert 20 < sum(tested for tested, _ in agreed) < 80 and sum(a == b for a, b in agreed) >= 95


def test_independent_means_give_welchs_interval():
    rng = np.random.default_rng(0)
    samples = rng.normal(0, 1, 3), rng.normal(1, 0.3, 8)
    values, errors = (np.array([of(own) for own in samples]) for of in (np.mean, scipy.stats.sem))
    found = Means.independent(values, errors, np.arange(2), np.array([2, 7])).mapped(lambda y: y[0] - y[1])
    welch = scipy.stats.ttest_ind(*samples, equal_var=False).confidence_interval(0.9)
    assert found.values[0] + found.margins(0.1)[0] == pytest.approx(welch.high)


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


def test_a_steady_speedup_is_seldom_said_to_grow_or_fade():
    rng = np.random.default_rng(0)
    words = [estimates.trend(SIZES[:2], [noisy(1.4, rng), noisy(1.4, rng)], 0.05)[0] for _ in range(200)]
    assert np.isin(words, ["grows", "fades"]).mean() <= 0.07


def test_a_forecast_extends_a_power_law_with_a_floor_and_needs_three_rungs():
    rng, law = np.random.default_rng(0), lambda size: 1.5 + 9 * size**-0.25
    values = Means.paired(law(SIZES) + rng.normal(0, 0.002, (5, 4))).log()
    found = estimates.forecast(SIZES, values, 1e6, estimates.power_law_with_floor, 0.05)
    assert found.value == pytest.approx(law(1e6), abs=0.01) and found.low < law(1e6) < found.high < law(3e5)
    assert np.isnan(estimates.forecast(SIZES[:2], values[:2], 1e5, estimates.power_law, 0.05).value)


def test_the_critical_batch_size_doubles_the_tokens_and_is_open_where_none_are_wasted():
    sizes, noises = np.array([4.0, 16, 64, 256]), np.random.default_rng(0).lognormal(0, 0.03, (200, 5, 4))
    found = [estimates.critical_batch_size(sizes, 1e5 * (1 + sizes / 50) * noise, 0.05) for noise in noises]
    assert np.mean([40 < own.low < 50 < own.high < 62 for own in found]) > 0.9
    assert (
        np.mean([estimates.critical_batch_size(sizes, noise, 0.05).high == np.inf for noise in noises]) > 0.9
    )
