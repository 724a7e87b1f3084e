"""The differential equations that gradient descent and the accelerated methods discretize.

With g the gradient at x, H the Hessian and b the Hessian damping (1 / sqrt(L) in the methods):

    gradient         x' = -g
    convex           x' = (2 / t) (v - x) - b g;      v' = -(t / 2) g
    strongly convex  x' = sqrt(mu) (v - x) - b g;     v' = sqrt(mu) (x - v) - g / sqrt(mu)

Eliminating v gives their second-order forms, the first of which is Su, Boyd and Candes's at b = 0:

    convex           x'' + (3 / t) x' + g = -b (H x' + g / t)
    strongly convex  x'' + 2 sqrt(mu) x' + g = -b (H x' + sqrt(mu) g)

A state has one row for each of x, v or x' that the flow carries. The first row is always x.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import solve_ivp

from learnlab.errors import Refusal
from learnlab.theory import lyapunov

Vector = np.ndarray
Gradient = Callable[[Vector], Vector]


class Flow(ABC):
    @abstractmethod
    def start(self, t: float, x: Vector, g: Vector) -> np.ndarray:
        """The state at the start time t, where v = x."""

    @abstractmethod
    def field(self, t: float, state: np.ndarray, g: Vector) -> np.ndarray:
        """The state's derivative in time."""

    @abstractmethod
    def lyapunov(self, t: float, state: np.ndarray, g: Vector, gap: float, minimizer: Vector) -> float:
        """The quantity that never increases along the flow."""


class GradientFlow(Flow):
    def start(self, t: float, x: Vector, g: Vector) -> np.ndarray:
        return np.stack([x])

    def field(self, t: float, state: np.ndarray, g: Vector) -> np.ndarray:
        return np.stack([-g])

    def lyapunov(self, t: float, state: np.ndarray, g: Vector, gap: float, minimizer: Vector) -> float:
        return lyapunov.gradient(t, gap, np.sum((state[0] - minimizer) ** 2))


@dataclass(frozen=True, kw_only=True)
class AcceleratedFlow(Flow):
    """A flow of (x, v) in which x' = pull(t) (v - x) - damping g."""

    damping: float

    def __post_init__(self) -> None:
        if not self.damping >= 0:
            raise Refusal(f"damping={self.damping} must be 0 or more.")

    @abstractmethod
    def pull(self, t: float) -> float: ...

    @abstractmethod
    def v_velocity(self, t: float, x: Vector, v: Vector, g: Vector) -> Vector: ...

    @abstractmethod
    def acceleration(self, t: float, velocity: Vector, g: Vector) -> Vector:
        """x'' of the second-order form, without its term in H."""

    def start(self, t: float, x: Vector, g: Vector) -> np.ndarray:
        return np.stack([x, x])

    def field(self, t: float, state: np.ndarray, g: Vector) -> np.ndarray:
        x, v = state
        return np.stack([self.pull(t) * (v - x) - self.damping * g, self.v_velocity(t, x, v, g)])


class ConvexFlow(AcceleratedFlow):
    def pull(self, t: float) -> float:
        if t <= 0:
            raise Refusal("The convex flow is singular at t = 0. Start it at a small positive time.")
        return 2 / t

    def v_velocity(self, t: float, x: Vector, v: Vector, g: Vector) -> Vector:
        return -t / 2 * g

    def acceleration(self, t: float, velocity: Vector, g: Vector) -> Vector:
        return -3 / t * velocity - (1 + self.damping / t) * g

    def lyapunov(self, t: float, state: np.ndarray, g: Vector, gap: float, minimizer: Vector) -> float:
        return lyapunov.convex(t, gap, np.sum((state[1] - minimizer) ** 2))


@dataclass(frozen=True, kw_only=True)
class StronglyConvexFlow(AcceleratedFlow):
    mu: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.mu > 0:
            raise Refusal(f"mu={self.mu} must be positive. Without strong convexity, use ConvexFlow.")

    def pull(self, t: float) -> float:
        return self.mu**0.5

    def v_velocity(self, t: float, x: Vector, v: Vector, g: Vector) -> Vector:
        return self.mu**0.5 * (x - v) - g / self.mu**0.5

    def acceleration(self, t: float, velocity: Vector, g: Vector) -> Vector:
        return -2 * self.mu**0.5 * velocity - (1 + self.damping * self.mu**0.5) * g

    def lyapunov(self, t: float, state: np.ndarray, g: Vector, gap: float, minimizer: Vector) -> float:
        energy = lyapunov.strongly_convex(self.mu, gap, np.sum((state[1] - minimizer) ** 2))
        return np.exp(self.mu**0.5 * t) * energy


@dataclass(frozen=True)
class SecondOrder(Flow):
    """An accelerated flow as an equation in (x, x'). `hessian_product(x, u)` is H u at x."""

    flow: AcceleratedFlow
    hessian_product: Callable[[Vector, Vector], Vector] | None = None

    def __post_init__(self) -> None:
        if self.flow.damping and self.hessian_product is None:
            raise Refusal("The second-order form of a damped flow needs hessian_product.")

    def start(self, t: float, x: Vector, g: Vector) -> np.ndarray:
        return np.stack([x, self.flow.field(t, self.flow.start(t, x, g), g)[0]])

    def field(self, t: float, state: np.ndarray, g: Vector) -> np.ndarray:
        x, velocity = state
        friction = self.flow.damping * self.hessian_product(x, velocity) if self.hessian_product else 0
        return np.stack([velocity, self.flow.acceleration(t, velocity, g) - friction])

    def lyapunov(self, t: float, state: np.ndarray, g: Vector, gap: float, minimizer: Vector) -> float:
        x, velocity = state
        v = x + (velocity + self.flow.damping * g) / self.flow.pull(t)
        return self.flow.lyapunov(t, np.stack([x, v]), g, gap, minimizer)


SU_BOYD_CANDES = SecondOrder(ConvexFlow(damping=0.0))


def integrate(
    flow: Flow, gradient: Gradient, x: ArrayLike, times: ArrayLike, tolerance: float = 1e-10
) -> np.ndarray:
    """The states at `times`, from x at the first of them, of shape (times, rows, dimension)."""
    times, x = _increasing(times), np.atleast_1d(np.asarray(x, float))
    start = flow.start(times[0], x, gradient(x))

    def field(t: float, flat: np.ndarray) -> np.ndarray:
        state = flat.reshape(start.shape)
        found = flow.field(t, state, gradient(state[0])).ravel()
        if not np.isfinite(found).all():
            raise Refusal(f"The flow is not finite at t = {t:g}. Check the gradient there.")
        return found

    solution = solve_ivp(
        field, times[[0, -1]], start.ravel(), "DOP853", times, rtol=tolerance, atol=tolerance / 100
    )
    if not solution.success:
        raise Refusal(f"The flow could not be followed to t = {times[-1]:g}: {solution.message}")
    return solution.y.T.reshape(len(times), *start.shape)


def euler(flow: Flow, gradient: Gradient, x: ArrayLike, times: ArrayLike) -> np.ndarray:
    """Like `integrate`, by one forward Euler step from each time to the next.

    `gradient` is called once a step, and may be noisy: the gradient flow then gives SGD.
    """
    times, x = _increasing(times), np.atleast_1d(np.asarray(x, float))
    g = gradient(x)
    states = [flow.start(times[0], x, g)]
    for k, h in enumerate(np.diff(times)):
        g = gradient(states[k][0]) if k else g
        states.append(states[k] + h * flow.field(times[k], states[k], g))
    return np.stack(states)


def _increasing(times: ArrayLike) -> np.ndarray:
    times = np.asarray(times, float)
    if times.ndim != 1 or len(times) < 2 or not np.isfinite(times).all() or (np.diff(times) <= 0).any():
        raise Refusal("times must hold two or more finite numbers, each above the one before.")
    return times
