"""The identities and bounds of the methods, outside the runner."""

import jax
import numpy as np
import pytest

from learnlab.optimizers.accelerated.acc_sgd import AccSgd
from learnlab.optimizers.accelerated.acc_sgd_strong import AccSgdStrong
from learnlab.theory import rates
from learnlab.theory.flows import ConvexFlow, StronglyConvexFlow, euler

SPECTRUM = np.geomspace(1 / 300, 1, 10)
MU = SPECTRUM[0]
START = SPECTRUM.sum() / 2 + MU / 2 * 10  # the strongly convex Lyapunov function at all ones


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def states(method, f, steps=200):
    point, advance = jax.jit(method.point), jax.jit(method.advance)
    found = [method.start(f.start)]
    for _ in range(steps):
        y = np.asarray(point(found[-1]))
        found.append(advance(found[-1], y, f.gradient(y)))
    return jax.tree.map(lambda *leaves: np.array(leaves), *found)


def nesterov(f, beta):
    xs, y = [f.start], f.start
    for k in range(200):
        xs.append(y - f.gradient(y) / f.smoothness)
        y = xs[-1] + beta(k) * (xs[-1] - xs[-2])
    return np.array(xs)


def energies(method, f, found):
    gaps = np.array([f.gap(x) for x in found.x])
    return method.energy(found.t, gaps, np.sum((found.v - f.minimizer) ** 2, axis=1))


def test_constant_steps_are_nesterov_with_a_momentum_that_depends_on_the_start_time(logistic):
    h = logistic.smoothness**-0.5
    late, early = (states(AccSgd(lr=h**2, c=h, alpha=0.0, t0=t0), logistic).x for t0 in (h, 0.0))
    np.testing.assert_allclose(late, nesterov(logistic, lambda k: k / (k + 3)), atol=1e-13)
    np.testing.assert_allclose(early, nesterov(logistic, lambda k: (k - 1) / (k + 2)), atol=1e-13)
    assert abs(late - early).max() > 0.1


def test_the_warmup_is_strongly_convex_nesterov(logistic):
    r = (logistic.mu / logistic.smoothness) ** 0.5
    found = states(AccSgdStrong(lr=1 / logistic.smoothness, mu=logistic.mu, warmup=200.0), logistic)
    np.testing.assert_allclose(found.x, nesterov(logistic, lambda k: (1 - r) / (1 + r)), atol=1e-13)


def test_the_plateau_in_terms_of_its_length(logistic):
    lr, k0 = 1 / logistic.smoothness, 8
    x, v, total = logistic.start, logistic.start, 0
    for k in range(1, 51):
        s = min(1, (k0 / k) ** 0.75)
        total += s
        y = x + 2 * s / total * (v - x)
        g = logistic.gradient(y)
        x, v = y - lr * s * g, v - lr * s * total / 2 * g
    found = states(AccSgd(lr=lr, c=lr**0.5 * k0**0.75, alpha=0.75, t0=0.0), logistic, 50)
    np.testing.assert_allclose([found.x[-1], found.v[-1]], [x, v], atol=1e-13)


def test_the_first_weights_and_the_slow_clock_of_the_decaying_schedule():
    method = AccSgd(lr=1.0, c=1.0, alpha=0.75, t0=0.0)
    h = np.asarray(method.h(np.arange(10_000.0)))
    t = h.cumsum()
    np.testing.assert_allclose(method.weight(h, t)[:2], [2, 0.7458], atol=5e-5)
    np.testing.assert_allclose(t[[299, 9999]], [13.21, 36.56], atol=5e-3)


@pytest.mark.parametrize(("c", "alpha", "t0"), [(1, 0.0, 1), (1, 0.75, 0), (0.3, 0.75, 0), (5, 0.75, 0)])
def test_without_noise_the_convex_lyapunov_function_never_grows(logistic, c, alpha, t0):
    h = logistic.smoothness**-0.5
    method = AccSgd(lr=h**2, c=c * h, alpha=alpha, t0=t0 * h)
    assert np.diff(energies(method, logistic, states(method, logistic))).max() < 1e-10


@pytest.mark.parametrize("warmup", [0.0, 30.0])
def test_without_noise_the_strongly_convex_lyapunov_function_contracts(logistic, warmup):
    method = AccSgdStrong(lr=1 / logistic.smoothness, mu=logistic.mu, warmup=warmup)
    found = states(method, logistic, 30)
    values = energies(method, logistic, found)
    assert (values[1:] <= (1 - np.diff(found.t) * logistic.mu**0.5) * values[:-1]).all()


def test_the_accelerated_methods_are_not_euler_steps_but_tend_to_the_same_flows(logistic):
    def differences(h):
        steps, times = round(2 / h), 1 + h * np.arange(round(2 / h) + 1)
        pairs = [
            (AccSgd(lr=h**2, c=h, alpha=0.0, t0=1.0), ConvexFlow(damping=h)),
            (AccSgdStrong(lr=h**2, mu=0.05, warmup=1e9), StronglyConvexFlow(damping=h, mu=0.05)),
        ]
        ends = [
            states(method, logistic, steps).x[-1]
            - euler(flow, logistic.gradient, logistic.start, times)[-1, 0]
            for method, flow in pairs
        ]
        return np.linalg.norm(ends, axis=1)

    np.testing.assert_allclose(differences(0.02) / differences(0.01), 2, rtol=0.1)


def expected_squared_distances(steps, noise):
    """Of SGD on the diagonal quadratic from all ones, exactly."""
    squares, totals = np.ones(10), []
    for h in steps:
        squares = (1 - h * SPECTRUM) ** 2 * squares + (h * noise) ** 2 / 10
        totals.append(squares.sum())
    return np.array(totals)


@pytest.mark.parametrize("noise", [0.01, 1.0])
def test_the_sgd_bound_holds_exactly_for_its_constant_and_for_smaller_ones(noise):
    k, lr = np.arange(2000), rates.sgd_rate(1.0, MU, noise, 10**0.5)
    constant = MU**2 / (noise**2 + MU * 10)
    np.testing.assert_allclose(rates.sgd(k, lr, MU, 10**0.5), 1 / (constant * k + 1 / 10))
    for first in (lr, MU * 10 / (noise**2 + 10)):
        found = expected_squared_distances(1 / (MU * k + 1 / first), noise)
        assert (found <= rates.sgd(k + 1, first, MU, 10**0.5)).all()


def test_the_sgd_bound_fails_for_the_constant_that_ignores_smoothness():
    k, lr = np.arange(10), MU * 10 / 0.01**2  # from the constant mu^2 / sigma^2
    found = expected_squared_distances(1 / (MU * k + 1 / lr), 0.01)
    assert (found / rates.sgd(k + 1, lr, MU, 10**0.5)).max() > 1e5


def expected_strong_energies(steps, noise):
    """Of the strongly convex method on the same quadratic, from each coordinate's second moments."""
    moments, totals, curvature = np.ones((10, 2, 2)), [], SPECTRUM[:, None, None]
    for h in steps:
        w = h * MU**0.5 / (1 + h * MU**0.5)
        push = np.array([h, h / MU**0.5])
        update = np.array([[1 - w, w], [w, 1 - w]]) - curvature * np.outer(push, [1 - w, w])
        moments = update @ moments @ update.mT + noise**2 / 10 * np.outer(push, push)
        totals.append(SPECTRUM @ moments[:, 0, 0] / 2 + MU / 2 * moments[:, 1, 1].sum())
    return np.array(totals)


@pytest.mark.parametrize("noise", [0.001, 0.1, 1.0])
def test_the_strongly_convex_bound_holds_exactly(noise):
    k, warmup = np.arange(1000), rates.warmup(1.0, MU, START, noise)
    level = min(START, rates.critical_energy(1.0, MU, noise))
    steps = 2 / (MU**0.5 * (np.maximum(k - warmup, 0) + 4 * noise**2 / (MU * level)))
    bound = rates.acc_sgd_strong(k + 1, 1.0, MU, START, noise)
    assert 0.2 < (expected_strong_energies(steps, noise) / bound).max() <= 1
    if warmup == 0:
        np.testing.assert_allclose(bound, 4 * noise**2 / (MU * (k + 1) + 4 * noise**2 / START))


def test_skipping_the_warmup_explodes():
    steps = 2 / (MU**0.5 * (np.arange(40) + 4 * 0.01**2 / (MU * START)))
    assert expected_strong_energies(steps, 0.01).max() > 1e40


def test_the_closed_form_for_decaying_steps_is_above_the_general_bound():
    n = np.arange(1, 5001)
    for c, noise in [(1.0, 0.0), (0.3, 0.01), (1.0, 1.0)]:
        general = rates.acc_sgd(c / n**0.75, 20.0, noise)
        assert (general[1:] <= rates.acc_sgd_decaying(n[1:], c, 20.0, noise)).all()


def test_comparison_rates():
    n = np.e**2
    assert rates.shamir_zhang_convex(n, 2.0, 6.0, 0.25) == pytest.approx(40 / np.e)
    assert rates.nemirovski(10, 3.0, 0.5, 2.0) == pytest.approx(4.8)
    assert rates.shamir_zhang_strong(n, 0.5, 2.0) == pytest.approx(204 / n)
    assert rates.jain(10, 0.5, 2.0) == pytest.approx(52)
