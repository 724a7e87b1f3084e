"""Gradient descent, stochastic or not, and its fixed-momentum forms.

Under a constraint each step ends with a projection. Their fixed points are then the constrained problem's
stationary points, which is not so for methods that rescale the gradient, such as Adam.
"""

from typing import Any

import jax.numpy as jnp
import optax

from learnlab.interfaces import Budget, Metrics, Problem, Scalar, Schedule
from learnlab.interfaces.optimizer import entrywise_gain
from learnlab.optimizers import guarantees
from learnlab.optimizers.adapter import Adapter, AdapterState, state_field
from learnlab.optimizers.sparse.lazy import can_be_lazy
from learnlab.optimizers.sparse.sgd import LazySgd
from learnlab.schedules import Constant, StronglyConvex
from learnlab.settings import Fraction
from learnlab.theory import rates


class Sgd(Adapter):
    """x <- x - lr g."""

    projects = True
    follows_gradient = True
    update_gain = entrywise_gain
    lyapunov: bool = False

    def prepare(self, problem: Problem, budget: Budget, schedule: Schedule) -> Any:
        method = super().prepare(problem, budget, schedule)
        if not self.lyapunov:
            is_plain = type(self) is Sgd and not self.role_factors
            is_lazy = is_plain and budget.batch_size and can_be_lazy(problem, method.lr)
            return LazySgd(lr=method.lr) if is_lazy and not problem.other_than_l2() else method
        guarantees.require_smooth_convex(problem, method.lr)
        known = guarantees.constants(problem)
        if isinstance(schedule, Constant) and known.noise == 0:
            return _Watched(lr=method.lr, mu=None)
        if not isinstance(schedule, StronglyConvex):
            guarantees.refuse(
                "the 1/k schedule, or constant steps with exact gradients", "Set schedule=strongly_convex"
            )
        guarantees.require_strongly_convex(problem, schedule.mu, "schedule.mu")
        most = rates.sgd_rate(known.smoothness, schedule.mu, known.noise, known.start_distance)
        if method.lr > most * guarantees.ROUNDING:
            guarantees.refuse(
                f"optimizer.lr={method.lr:g} to be at most {most:g} at this noise", "Set optimizer.lr=auto"
            )
        return _Watched(lr=method.lr, mu=schedule.mu)

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        return optax.sgd(lr)


class _Watched(Sgd, inherits=True):
    """Logs the squared distance under the 1/k schedule with this `mu`, or the gap under constant steps."""

    mu: float | None

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        return optax.sgd(lambda _: lr)  # given a function, optax counts the steps

    def measure(self, problem: Problem, state: AdapterState) -> Metrics:
        steps, known = state_field(state.inner, "count"), guarantees.constants(problem)
        if self.mu is None:
            bound = rates.gradient_descent(steps, self.lr, known.start_distance)
            return {
                "lyapunov": guarantees.gap(problem, state.params),
                "bound": jnp.where(steps > 0, bound, known.start_gap),
            }
        return {
            "lyapunov": guarantees.squared_distance(problem, state.params),
            "bound": rates.sgd(steps, self.lr, self.mu, known.start_distance),
        }


class Momentum(Adapter):
    """m <- beta m + g from m = 0; then x <- x - lr m, or with `nesterov`, x <- x - lr (g + beta m)."""

    projects = True
    follows_gradient = True
    update_gain = entrywise_gain
    beta: Fraction
    nesterov: bool

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        return optax.sgd(lr, momentum=self.beta, nesterov=self.nesterov)
