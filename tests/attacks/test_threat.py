import jax
import numpy as np
import pytest
from scipy import optimize

from learnlab.attacks.search import Aim
from learnlab.attacks.threat import Threat, steepest
from learnlab.losses import CrossEntropy


def test_l2_projection_is_the_nearest_point_of_ball_and_box():
    rng = np.random.default_rng(0)
    origin = rng.uniform(-0.5, 1.5, (12, 6)).clip(0, 1).astype(np.float32)
    x = (origin + rng.normal(size=origin.shape) * rng.uniform(0, 1, (12, 1))).astype(np.float32)
    found = jax.jit(Threat("l2", 0.5, True).project)(origin, x)
    for centre, point, ours in zip(origin.astype(float), x.astype(float), found, strict=True):
        ball = {"type": "ineq", "fun": lambda z, centre=centre: 0.25 - np.sum((z - centre) ** 2)}
        nearest = optimize.minimize(
            lambda z, point=point: np.sum((z - point) ** 2),
            centre,
            bounds=[(0, 1)] * 6,
            constraints=ball,
            tol=1e-12,
        )
        np.testing.assert_allclose(ours, nearest.x, atol=1e-4)


@pytest.mark.parametrize(("norm", "order"), [("linf", np.inf), ("l2", 2)])
def test_random_starts_fill_the_ball_evenly(norm, order):
    points = jax.jit(Threat(norm, 2.0, False).draw)(np.zeros((20_000, 3), np.float32), jax.random.key(0))
    lengths = np.linalg.norm(points, order, axis=1)
    assert lengths.max() <= 2.000001
    assert np.mean(lengths < 1) == pytest.approx(1 / 8, abs=0.01)


def test_steepest_survives_tiny_zero_and_undefined_gradients():
    gradient = np.array([[3e-30, -4e-30], [0, 0], [np.nan, 1]], np.float32)
    np.testing.assert_allclose(steepest(gradient, "l2"), [[0.6, -0.8], [0, 0], [0, 1]], rtol=1e-6)


def test_the_soft_aim_is_cross_entropy_without_its_underflow():
    y, scores = np.array([0, 0]), np.array([[1, 0.5, -1], [200, 0.5, -1]], np.float32)
    ours = jax.jit(jax.grad(lambda s: Aim(y[:, None] != np.arange(3), True)(s, y).sum()))(scores)
    usual = jax.jit(jax.grad(lambda s: CrossEntropy()(s, y).sum()))(scores)
    assert not np.any(usual[1])
    np.testing.assert_allclose(ours, [usual[0] / -usual[0, 0]] * 2, rtol=1e-5)
