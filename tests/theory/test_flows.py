import numpy as np
import pytest
from scipy.special import j1

from learnlab import Refusal
from learnlab.theory.flows import (
    SU_BOYD_CANDES,
    ConvexFlow,
    GradientFlow,
    SecondOrder,
    StronglyConvexFlow,
    euler,
    integrate,
)

TIMES = np.linspace(0.1, 20, 600)
CURVATURES = np.array([0.3, 2.0])
ACCELERATED = ["convex", "strongly convex"]
NAMES = ["gradient", *ACCELERATED, *(f"{name}, second order" for name in ACCELERATED), "Su-Boyd-Candes"]


@pytest.fixture
def flows(logistic):
    damping = logistic.smoothness**-0.5
    first = {
        "convex": ConvexFlow(damping=damping),
        "strongly convex": StronglyConvexFlow(damping=damping, mu=logistic.mu),
    }
    second = {f"{name}, second order": SecondOrder(first[name], logistic.hessian_product) for name in first}
    return first | second | {"gradient": GradientFlow(), "Su-Boyd-Candes": SU_BOYD_CANDES}


def follow(flow, f):
    """x and the Lyapunov function at TIMES."""
    states = integrate(flow, f.gradient, f.start, TIMES, 1e-12)
    values = [
        flow.lyapunov(t, state, f.gradient(state[0]), f.gap(state[0]), f.minimizer)
        for t, state in zip(TIMES, states, strict=True)
    ]
    return states[:, 0], np.array(values)


@pytest.mark.parametrize("name", NAMES)
def test_the_lyapunov_function_falls_at_every_time(flows, logistic, name):
    _, values = follow(flows[name], logistic)
    assert (np.diff(values) < 0).all()
    assert values[-1] > 0


@pytest.mark.parametrize("name", ACCELERATED)
def test_first_and_second_order_forms_agree(flows, logistic, name):
    first, second = follow(flows[name], logistic), follow(flows[f"{name}, second order"], logistic)
    np.testing.assert_allclose(first[0], second[0], atol=1e-9)
    np.testing.assert_allclose(first[1], second[1], atol=1e-7)


@pytest.mark.parametrize("flow", [SU_BOYD_CANDES, ConvexFlow(damping=0.0)])
def test_the_undamped_convex_flow_of_a_quadratic_is_a_bessel_function(flow):
    times = np.linspace(1e-6, 30, 200)
    z = np.sqrt(CURVATURES) * times[:, None]
    found = integrate(flow, lambda x: CURVATURES * x, [1, 1], times, 1e-12)[:, 0]
    np.testing.assert_allclose(found, 2 * j1(z) / z, atol=1e-10)


def test_the_gradient_and_strongly_convex_flows_have_their_closed_forms():
    times = np.linspace(0, 5, 20)
    found = integrate(GradientFlow(), lambda x: CURVATURES * x, [1, 1], times)[:, 0]
    np.testing.assert_allclose(found, np.exp(-CURVATURES * times[:, None]), atol=1e-9)
    found = integrate(StronglyConvexFlow(damping=0.0, mu=4.0), lambda x: 4 * x, 1, times)[:, 0, 0]
    np.testing.assert_allclose(found, (1 + 2 * times) * np.exp(-2 * times), atol=1e-9)  # critical damping


@pytest.mark.parametrize("name", NAMES)
def test_euler_converges_at_first_order(flows, logistic, name):
    arguments = flows[name], logistic.gradient, logistic.start
    exact = integrate(*arguments, [1, 3])[-1]
    coarse, fine = (np.linalg.norm(euler(*arguments, np.linspace(1, 3, n))[-1] - exact) for n in (201, 401))
    assert coarse / fine == pytest.approx(2, rel=0.02)


def test_euler_on_the_gradient_flow_is_sgd(logistic):
    steps, noise = 1 / np.arange(1, 21), np.random.default_rng(0).normal(size=(20, 5))
    draws, x = iter(noise), logistic.start
    found = euler(GradientFlow(), lambda x: logistic.gradient(x) + next(draws), x, np.r_[0, steps.cumsum()])
    for h, e in zip(steps, noise, strict=True):
        x = x - h * (logistic.gradient(x) + e)
    np.testing.assert_allclose(found[-1, 0], x, atol=1e-13)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: integrate(SU_BOYD_CANDES, np.positive, 1, [0, 1]), "singular at t = 0"),
        (lambda: euler(ConvexFlow(damping=1.0), np.positive, 1, [0, 1]), "singular at t = 0"),
        (lambda: euler(GradientFlow(), np.positive, 1, [1, 1]), "each above"),
        (lambda: integrate(GradientFlow(), lambda x: x * np.nan, 1, [0, 1]), "not finite"),
        (lambda: integrate(GradientFlow(), lambda x: -(x**2), 1, [0, 2]), "could not be followed"),
        (lambda: SecondOrder(ConvexFlow(damping=1.0)), "hessian_product"),
        (lambda: StronglyConvexFlow(damping=1.0, mu=0.0), "mu=0"),
        (lambda: ConvexFlow(damping=-1.0), "damping=-1"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(Refusal, match=message):
        call()
