"""The squared norm of the Gaussian kernel exp(-gamma |x - x'|^2), as a penalty on roughness.

With F the Fourier transform, G the kernel as a function of x - x', and D^n f the tensor of n-th derivatives:

    |f|^2 = (2 pi)^(-d) integral |F f|^2 / F G,    where F G(w) = (pi / gamma)^(d/2) exp(-|w|^2 / (4 gamma))
          = (gamma / pi)^(d/2) sum_n |D^n f|_L2^2 / ((4 gamma)^n n!)

Both take f's values on a regular grid, one axis for each dimension, wide enough that f vanishes at its ends.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from learnlab.errors import Refusal

FLOOR = 1e-14  # of the spectrum's peak: below it lies rounding, which dividing by F G would magnify
TAIL = 1e-6  # the most that the faintest frequencies kept may contribute


def fourier_norm(values: ArrayLike, spacing: float, gamma: float) -> float:
    """The squared norm, by the integral. Refuses a function too rough for the integral to settle."""
    energy, exponent = _spectrum(values, spacing, gamma)
    with np.errstate(over="ignore"):
        terms = energy * np.exp(exponent)
    faint = energy < (100 * FLOOR) ** 2 * energy.max(initial=0)
    if not np.isfinite(terms.sum()) or terms[faint].sum() > TAIL * terms.sum():
        raise Refusal(f"f is too rough for its norm at gamma={gamma:g} to be found. It may be infinite.")
    return float(terms.sum())


def derivative_terms(values: ArrayLike, spacing: float, gamma: float, count: int) -> np.ndarray:
    """The first `count` terms of the series. The derivatives' norms come from Parseval's identity."""
    energy, exponent = _spectrum(values, spacing, gamma)
    terms = np.empty(count)
    for n in range(count):
        terms[n] = energy.sum()
        energy = energy * exponent / (n + 1)
    return terms


def _spectrum(values: ArrayLike, spacing: float, gamma: float) -> tuple[np.ndarray, np.ndarray]:
    """For each frequency w above the floor: its share of the series' first term, and |w|^2 / (4 gamma)."""
    f = np.atleast_1d(np.asarray(values, float))
    if not (spacing > 0 and gamma > 0 and f.size and np.isfinite(f).all()):
        raise Refusal("spacing and gamma must be positive, and the values finite.")
    sizes = abs(np.fft.fftn(f))
    for axis, length in enumerate(f.shape):
        if abs(f.take([0, -1], axis)).max() > FLOOR * abs(f).max():
            raise Refusal("f does not vanish at the ends of the grid. Widen the grid.")
        if sizes.take(length // 2, axis).max() > FLOOR * sizes.max():
            raise Refusal("The grid does not resolve f. Use a smaller spacing.")
    axes = np.meshgrid(*(2 * np.pi * np.fft.fftfreq(n, spacing) for n in f.shape), indexing="ij", sparse=True)
    kept = sizes > FLOOR * sizes.max()
    scale = (spacing * math.sqrt(gamma / math.pi)) ** f.ndim / f.size
    return scale * sizes[kept] ** 2, np.asarray(sum(w**2 for w in axes))[kept] / (4 * gamma)
