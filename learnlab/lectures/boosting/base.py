"""What the boosting methods share: rounds of clipped momentum SGD on a sample drawn by weight."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import optax
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Budget, Need, Optimizer, Params, Scalar, Schedule
from learnlab.interfaces.needs import CLASSES, ONE_TARGET
from learnlab.settings import Count, Fraction, Positive
from learnlab.workloads.blocks import over_blocks
from learnlab.workloads.needs import FIXED_LOSSES, SEPARATE_EXAMPLES
from learnlab.workloads.risk import EmpiricalRisk


class Boosting(Optimizer[EmpiricalRisk]):
    requires: ClassVar[tuple[Need, ...]] = (CLASSES, ONE_TARGET, SEPARATE_EXAMPLES, FIXED_LOSSES)

    lr: Positive
    beta: Fraction
    clip: Positive
    round_steps: Count
    _batch_size: int = 0

    def prepare(self, problem: EmpiricalRisk, budget: Budget, schedule: Schedule) -> Self:
        if budget.steps < self.round_steps:
            raise Refusal(
                f"The run's {budget.steps} steps do not fill one round of optimizer.round_steps="
                f"{self.round_steps}. Raise train.epochs or train.steps."
            )
        return replace(self, _batch_size=budget.batch_size or problem.size)

    def period(self, budget: Budget) -> int:
        return self.round_steps

    def empty_sample(self) -> Array:
        return jnp.zeros((self.round_steps, self._batch_size), jnp.int32)

    def sample(self, log_weights: Array, key: Array) -> Array:
        """A round's batches, drawn with replacement in proportion to exp(log_weights)."""
        shape = self.round_steps, self._batch_size
        rows = jax.random.choice(key, len(log_weights), shape, p=jax.nn.softmax(log_weights))
        return rows.astype(jnp.int32)

    def descend(
        self, params: Params, momentum: Params, gradient: Params, lr: Scalar
    ) -> tuple[Params, Params]:
        shrink = self.clip / jnp.maximum(optax.tree.norm(gradient), self.clip)
        momentum = jax.tree.map(lambda m, g: self.beta * m + shrink * g, momentum, gradient)
        return optax.tree.add_scale(params, -lr, momentum), momentum


def on_every_example(problem: EmpiricalRisk, function: Callable[[Array], Array]) -> Any:
    """`function` of each training example's raw input, a block at a time."""
    _, found = over_blocks(lambda rows: (None, function(problem.batch(rows).x)), problem.size)
    return found.reshape(-1, found.shape[-1])[: problem.size]
