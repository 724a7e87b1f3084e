"""Step-size schedules, for optimizers that have none of their own. Steps k count from 0."""

from abc import abstractmethod
from dataclasses import replace
from typing import Annotated, Self

import jax.numpy as jnp
import pydantic
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Budget, Facts, Problem, Scalar, Schedule, Unused, known
from learnlab.settings import Fraction, NonNegative, Positive, PositiveOrAuto


class Constant(Schedule):
    def __call__(self, lr: Scalar, step: Array) -> Scalar:
        return lr


class Decaying(Schedule):
    """A linear rise over `warmup` steps, then a fall from lr to `floor` * lr at `steps`.

    `warmup_fraction` gives the rise as a share of `steps` instead.
    """

    unused_settings = (
        Unused(
            ("schedule.warmup",),
            "it counts steps, and is less than one. For a share of the run, set schedule.warmup_fraction",
            lambda self, *_: self.warmup_fraction is None and 0 < self.warmup < 1,
        ),
    )

    steps: PositiveOrAuto
    warmup: NonNegative
    floor: Fraction
    warmup_fraction: Fraction | None = None

    def prepare(self, problem: Problem, budget: Budget) -> Self:
        steps = float(budget.steps) if self.steps == "auto" else self.steps
        if self.warmup >= steps:
            raise Refusal(
                f"schedule.warmup={self.warmup:g} must be less than the schedule's {steps:g} steps."
            )
        if self.warmup_fraction is None:
            return replace(self, steps=steps)
        if self.warmup:
            raise Refusal(
                "Give schedule.warmup or schedule.warmup_fraction, not both. Set schedule.warmup=0."
            )
        return replace(self, steps=steps, warmup=self.warmup_fraction * steps)

    def __call__(self, lr: Scalar, step: Array) -> Scalar:
        rise = jnp.minimum(1, (step + 1) / jnp.maximum(self.warmup, 1))
        progress = jnp.clip((step - self.warmup) / (self.steps - self.warmup), 0, 1)
        return lr * rise * (self.floor + (1 - self.floor) * self.height(progress))

    @abstractmethod
    def height(self, progress: Array) -> Array:
        """From 1 to 0, as `progress` goes from 0 at the warm-up's end to 1 at `steps`."""


class Cosine(Decaying):
    """Half a cosine."""

    def height(self, progress: Array) -> Array:
        return (1 + jnp.cos(jnp.pi * progress)) / 2


class LinearDecay(Decaying):
    def height(self, progress: Array) -> Array:
        return 1 - progress


class Wsd(Decaying):
    """Warm-up, stable, decay: lr holds, and then falls linearly over the last `decay_fraction` of `steps`."""

    decay_fraction: Annotated[float, pydantic.Field(gt=0, le=1)]

    def prepare(self, problem: Problem, budget: Budget) -> Self:
        ready = super().prepare(problem, budget)
        if ready.warmup > (1 - self.decay_fraction) * ready.steps + 1e-6:
            raise Refusal(
                f"A warm-up of {ready.warmup:g} steps leaves less than schedule.decay_fraction="
                f"{self.decay_fraction:g} of the schedule's {ready.steps:g}. Lower one of them."
            )
        return ready

    def stable_until(self) -> int:
        return int((1 - self.decay_fraction) * self.steps + 1e-6)

    def height(self, progress: Array) -> Array:
        left = (1 - progress) * (self.steps - self.warmup)
        return jnp.minimum(1, left / (self.decay_fraction * self.steps))


class InverseTime(Schedule):
    """lr / (1 + k / timescale)."""

    timescale: Positive

    def __call__(self, lr: Scalar, step: Array) -> Scalar:
        return lr / (1 + step / self.timescale)


class InverseSqrt(Schedule):
    """lr / sqrt(1 + k / timescale)."""

    timescale: Positive

    def __call__(self, lr: Scalar, step: Array) -> Scalar:
        return lr / jnp.sqrt(1 + step / self.timescale)


class StronglyConvex(Schedule):
    """1 / (mu k + 1 / lr).

    With lr = 1 / (L + sigma^2 / (mu q_0)), where q_k = |x_k - x*|^2, SGD has
    E q_k <= 1 / (a k + 1 / q_0) for a = mu^2 / (sigma^2 + mu L q_0).
    """

    mu: PositiveOrAuto

    def prepare(self, problem: Problem, budget: Budget) -> Self:
        if self.mu != "auto":
            return self
        return replace(self, mu=known(problem.facts.convexity, "schedule.mu", "strong convexity mu"))

    def __call__(self, lr: Scalar, step: Array) -> Scalar:
        return lr / (1 + lr * self.mu * step)

    def safe_rate(self, facts: Facts) -> float:
        smoothness = 1 / super().safe_rate(facts)
        if facts.noise == 0:
            return 1 / smoothness
        noise = known(facts.noise, "optimizer.lr", "gradient noise")
        distance = known(facts.start_distance, "optimizer.lr", "distance from the start to the optimum")
        return 1 / (smoothness + noise**2 / (self.mu * distance**2))
