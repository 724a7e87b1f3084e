"""Bounds on the expected error after n steps, where n may be an array.

f is L-smooth and convex, or mu-strongly convex where there is a `mu`, and lr <= 1 / L. `noise` is sigma,
the root of the gradient noise's total variance; `distance` is |x_0 - x*|; `start` is the method's
Lyapunov function at x_0. The first two bounds are plain arithmetic, and accept traced JAX values.
"""

import math
from typing import Any

import numpy as np


def gradient_descent(n: Any, lr: Any, distance: Any) -> Any:
    """On the gap, without noise, for n >= 1."""
    return distance**2 / (2 * lr * n)


def sgd(n: Any, lr: Any, mu: Any, distance: Any) -> Any:
    """On |x_n - x*|^2, for steps 1 / (mu k + 1 / lr) with lr at most `sgd_rate`."""
    return distance**2 / (1 + mu * lr * n)


def sgd_rate(smoothness: float, mu: float, noise: float, distance: float) -> float:
    """The largest first step for which `sgd` holds: 1 / (L + sigma^2 / (mu |x_0 - x*|^2))."""
    return mu * distance**2 / (smoothness * mu * distance**2 + noise**2) if noise else 1 / smoothness


def acc_sgd(h: np.ndarray, start: float, noise: float, t0: float = 0.0) -> np.ndarray:
    """On the gap after each of the steps h, which never grow and are at most 1 / sqrt(L)."""
    t = t0 + np.cumsum(h)
    return (start + noise**2 * np.cumsum((h * t) ** 2)) / t**2


def acc_sgd_decaying(n: Any, c: float, start: float, noise: float) -> Any:
    """On the gap, for h_k = c / k^(3/4) with c <= 1 / sqrt(L), and n >= 2."""
    return (start / (16 * c**2) + c**2 * noise**2 * (1 + np.log(n))) / (n**0.25 - 1) ** 2


def critical_energy(lr: float, mu: float, noise: float) -> float:
    """The Lyapunov value below which strongly convex accelerated SGD should let its steps decay."""
    return 2 * noise**2 * math.sqrt(lr / mu)


def warmup(lr: float, mu: float, start: float, noise: float) -> float:
    """The constant steps that bring the bound down to the critical energy; infinite without noise."""
    critical, contraction = critical_energy(lr, mu, noise), 1 - math.sqrt(mu * lr)
    if critical == 0:
        return math.inf
    if start <= critical:
        return 0.0
    if contraction <= 0:
        return 1.0
    return float(math.ceil(math.log(critical / (2 * start - critical)) / math.log(contraction)))


def acc_sgd_strong(n: Any, lr: float, mu: float, start: float, noise: float) -> Any:
    """On the Lyapunov function, and so on the gap.

    It is for K = `warmup` steps of sqrt(lr), then h_k = 2 / (sqrt(mu) (k - K + 4 sigma^2 / (mu E))), with E
    the lesser of `start` and the critical energy. optimizer=acc_sgd_strong always takes the critical
    energy for E; from a start below it, pass that energy as `start`.
    """
    critical, steps = critical_energy(lr, mu, noise), warmup(lr, mu, start, noise)
    early = (1 - math.sqrt(mu * lr)) ** n * (start - critical / 2) + critical / 2
    if math.isinf(steps):
        return early
    level = min(start, critical)
    late = level / (1 + mu * level * np.maximum(n - steps, 0) / (4 * noise**2))
    return np.where(n < steps, early, late)


# Rates for SGD's gap, as Oberman's lectures quote them for comparison. `second_moment` is G^2, a bound on
# E|g|^2 over a domain of the given diameter.


def shamir_zhang_convex(n: Any, c: float, diameter: float, second_moment: float) -> Any:
    """For steps c^2 / sqrt(k)."""
    return (diameter**2 / c**2 + c**2 * second_moment) * (2 + np.log(n)) / np.sqrt(n)


def nemirovski(n: Any, smoothness: float, mu: float, second_moment: float) -> Any:
    return 2 * (smoothness / mu) * second_moment / (mu * n)


def shamir_zhang_strong(n: Any, mu: float, second_moment: float) -> Any:
    return 17 * second_moment * (1 + np.log(n)) / (mu * n)


def jain(n: Any, mu: float, second_moment: float) -> Any:
    return 130 * second_moment / (mu * n)
