"""Concentration and Rademacher inequalities, as functions of plain numbers. Each fails with chance delta."""

from typing import Any, NamedTuple

import numpy as np
import scipy

STEPS_PER_DOUBLING = 4  # of the grids over which the margin bound pays its union bound
GRID = np.arange(-160, 161)  # the part of the infinite grid that is searched


def mcdiarmid(squared_changes: float, delta: float) -> float:
    """How far F may lie from its mean, either way, if sample i changes it by c_i at most. Takes sum c_i^2."""
    return float(np.sqrt(squared_changes * np.log(2 / delta) / 2))


def hoeffding(count: int, delta: float, span: float = 1) -> float:
    """The same for the mean of independent values in an interval of length `span`."""
    return mcdiarmid(span**2 / count, delta)


def rademacher_terms(complexity: Any, count: int, delta: Any) -> tuple[Any, Any]:
    """In a class of [0, 1] losses with this empirical complexity, E loss <= mean loss + both terms."""
    return 2 * complexity, 3 * np.sqrt(np.log(2 / delta) / (2 * count))


class Capacity(NamedTuple):
    """A model f = g + b, placed in a family of classes that was fixed before seeing the data.

    The margins of {norm(g) <= B, |b| <= C} have empirical Rademacher complexity at most
    B * per_norm + C * per_offset, and t f has t times f's norm and offset.
    """

    norm: float
    per_norm: float
    offset: float = 0.0
    per_offset: float = 0.0


class MarginBounds(NamedTuple):
    """At each margin rho; the three terms add up to the bound."""

    rho: np.ndarray
    ramp: np.ndarray
    complexity: np.ndarray
    confidence: np.ndarray

    @property
    def total(self) -> np.ndarray:
        return self.ramp + self.complexity + self.confidence


def margin_bounds(margins: np.ndarray, capacity: Capacity, delta: float) -> MarginBounds:
    """Bounds on the expected error that all hold at once, so that the least may be chosen afterwards.

    f / rho makes f's errors, so only classes at margin 1 are needed. Class (j, k) has B = 2^(j/4) and
    C = 2^(k/4) - 1, for whole j and k >= 0, and is granted `share(j, k)` of delta. For each j, rho is
    the margin at which f / rho has norm B exactly, and k is the least that admits its offset.
    """
    count, norms = len(margins), 2.0 ** (GRID / STEPS_PER_DOUBLING)
    rho = (capacity.norm or 1.0) / norms
    k = np.ceil(STEPS_PER_DOUBLING * np.log2(1 + capacity.offset / rho))
    complexity = norms * capacity.per_norm + (2 ** (k / STEPS_PER_DOUBLING) - 1) * capacity.per_offset
    ramp = np.array([np.clip(1 - margins / each, 0, 1).mean() for each in rho])
    return MarginBounds(rho, ramp, *rademacher_terms(complexity, count, delta * share(GRID, k)))


def share(j: Any, k: Any) -> Any:
    """Adds up to 1 over all whole j and all k >= 0."""
    return 2 / (3 * (abs(j) + 1) * (abs(j) + 2)) / ((k + 1) * (k + 2))


def kl_upper(observed: float, limit: float) -> float:
    """The greatest p with kl(observed || p) <= limit, for the KL of two coins. It errs upward."""
    low, high = observed, 1.0
    for _ in range(60):
        middle = (low + high) / 2
        divergence = scipy.special.rel_entr([observed, 1 - observed], [middle, 1 - middle]).sum()
        low, high = (middle, high) if divergence <= limit else (low, middle)
    return high


def bernstein_upper(values: np.ndarray, delta: float) -> float:
    """Above the expectation of these independent values in [0, 1], by Maurer and Pontil's empirical bound."""
    count, log = len(values), np.log(2 / delta)
    deviation = np.sqrt(2 * values.var(ddof=1) * log / count)
    return min(1.0, float(values.mean() + deviation + 7 * log / (3 * (count - 1))))


def pac_bayes(error: float, kl: float, count: int, delta: float) -> float:
    """Above a randomized predictor's expected error, given that on `count` >= 8 examples (Maurer)."""
    return kl_upper(error, (kl + np.log(2 * np.sqrt(count) / delta)) / count)
