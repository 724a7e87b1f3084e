"""The quantities that the flows, and their discretizations, keep from growing.

`gap` is f(x) - f*. They are plain arithmetic, so NumPy arrays and traced JAX ones both pass through.
"""

from typing import Any


def gradient(t: Any, gap: Any, x_squared_distance: Any) -> Any:
    """t gap + |x - x*|^2 / 2."""
    return t * gap + x_squared_distance / 2


def convex(t: Any, gap: Any, v_squared_distance: Any) -> Any:
    """t^2 gap + 2 |v - x*|^2."""
    return t**2 * gap + 2 * v_squared_distance


def strongly_convex(mu: Any, gap: Any, v_squared_distance: Any) -> Any:
    """gap + (mu / 2) |v - x*|^2, which falls at least as fast as exp(-sqrt(mu) t)."""
    return gap + mu / 2 * v_squared_distance
