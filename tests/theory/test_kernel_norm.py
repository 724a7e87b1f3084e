import numpy as np
import pytest

from learnlab import Refusal
from learnlab.theory.kernel_norm import derivative_terms, fourier_norm

SPACING = 0.125
X = np.arange(-16, 16, SPACING)


def bump(width):
    return np.exp(-(X**2) / (2 * width**2))


@pytest.mark.parametrize(("width", "expected"), [(1, 1), (1.5, 1.2026755886)])
def test_gaussian_bumps(width, expected):
    assert fourier_norm(bump(width), SPACING, 0.5) == pytest.approx(expected, abs=1e-10)
    assert derivative_terms(bump(width), SPACING, 0.5, 60).sum() == pytest.approx(expected, abs=1e-10)


def test_partial_sums_and_the_constant():
    sums = derivative_terms(bump(1), SPACING, 0.5, 60).cumsum()
    expected = [0.70710678, 0.88388348, 0.95017474, 0.98988044, 0.99976655]
    np.testing.assert_allclose(sums[[0, 1, 2, 4, 9]], expected, atol=1e-8)
    assert sums[-1] * np.sqrt(2 * np.pi) == pytest.approx(2.506628, abs=1e-6)


def test_terms_are_integrals_of_derivatives():
    derivatives = np.array([np.ones_like(X), -X, X**2 - 1]) * bump(1)
    expected = SPACING * (derivatives**2).sum(axis=1) / [1, 8, 128] * np.sqrt(2 / np.pi)
    np.testing.assert_allclose(derivative_terms(bump(1), SPACING, 2.0, 3), expected)


def test_a_kernel_machine_in_the_plane_has_the_norm_of_its_gram_matrix():
    rng, gamma = np.random.default_rng(0), 0.8
    centres, a = rng.normal(size=(6, 2)), rng.normal(size=6)

    def kernel(points):
        return np.exp(-gamma * np.sum((points[..., None, :] - centres) ** 2, axis=-1))

    f, expected = kernel(np.stack(np.meshgrid(X, X), axis=-1)) @ a, a @ kernel(centres) @ a
    assert fourier_norm(f, SPACING, gamma) == pytest.approx(expected, rel=1e-9)
    assert derivative_terms(f, SPACING, gamma, 60).sum() == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("width", "message"), [(0.7, "too rough"), (8, "Widen"), (0.1, "smaller spacing")])
def test_refusals(width, message):
    with pytest.raises(Refusal, match=message):
        fourier_norm(bump(width), SPACING, 0.5)
