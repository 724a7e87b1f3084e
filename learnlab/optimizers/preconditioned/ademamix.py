"""AdEMAMix (Pagliardini, Ablin and Grangier): AdamW whose numerator adds a slow average.

As in the paper, that average's weight (its alpha) rises linearly from 0 to `slow_weight` over `ramp` steps,
and its half-life from that of b1 to that of b3. One gradient per step; three buffers.
"""

from dataclasses import replace
from typing import Annotated, Self

import jax.numpy as jnp
import optax
import pydantic
from jax import Array

from learnlab.interfaces import Budget, Problem, Scalar, Schedule
from learnlab.optimizers.preconditioned.adam import DecayingAdam
from learnlab.optimizers.weight_decay import decay_mask
from learnlab.settings import NonNegative, PositiveOrAuto

Decay = Annotated[float, pydantic.Field(gt=0, lt=1)]


class Ademamix(DecayingAdam, inherits=True):
    b1: Decay
    b3: Decay
    slow_weight: NonNegative
    ramp: PositiveOrAuto

    def prepare(self, problem: Problem, budget: Budget, schedule: Schedule) -> Self:
        return replace(self, ramp=float(budget.steps)) if self.ramp == "auto" else self

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        def share(count: Array) -> Array:
            return jnp.minimum(1, count / self.ramp)

        def slow_decay(count: Array) -> Array:
            return jnp.exp(1 / ((1 - share(count)) / jnp.log(self.b1) + share(count) / jnp.log(self.b3)))

        return optax.contrib.ademamix(
            lr,
            self.b1,
            self.b2,
            b3=slow_decay,
            alpha=lambda count: self.slow_weight * share(count),
            eps=self.eps,
            weight_decay=self.weight_decay,
            mask=decay_mask(self.spare_vectors, self.roles),
        )
