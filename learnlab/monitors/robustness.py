"""Robust accuracy: the share of examples that stay correct at every point which an attack tries.

Validation examples get PGD. Test examples get a short AutoAttack too: Auto-PGD on the cross-entropy and at
the likeliest wrong classes, and the Square attack, which takes no gradient. So masked gradients may mislead
tuning, but not the reported score.
"""

from collections.abc import Callable
from typing import Annotated, Self

import jax
import jax.numpy as jnp
import pydantic
from jax import Array

from learnlab.attacks import apgd, search, square
from learnlab.attacks.search import Aim
from learnlab.attacks.threat import Norm, Steps, Threat, is_boxed, require_raw_units, step_length
from learnlab.interfaces import Batch, Budget, Metric, Problem, Schema
from learnlab.interfaces.needs import CLASSES, ONE_TARGET, REAL_INPUTS
from learnlab.losses import margins
from learnlab.monitors.base import OnHeldOut
from learnlab.settings import Positive
from learnlab.workloads.predictor import Predictor

Logits = Callable[[Array], Array]


class Robustness(OnHeldOut):
    requires = (CLASSES, ONE_TARGET, REAL_INPUTS)
    metrics = (Metric("robust_accuracy", maximize=True, is_share=True),)

    eps: Positive
    norm: Norm
    steps: Steps
    test_steps: Steps
    targets: pydantic.NonNegativeInt
    queries: Annotated[int, pydantic.Field(ge=0, le=10**6)]

    def prepare(self, problem: Problem, budget: Budget) -> Self:
        require_raw_units("monitor.robustness.eps", self.eps, self.norm, problem.schema)  # type: ignore[attr-defined]
        return super().prepare(problem, budget)

    def of_examples(self, model: Predictor, batch: Batch, split: str, key: Array) -> dict[str, Array]:
        schema, (first, second, third) = model.schema, jax.random.split(key, 3)
        threat, x, y = (
            Threat(self.norm, self.eps, is_boxed(schema)),
            batch.x.reshape(len(batch.x), -1),
            batch.y,
        )

        def logits(rows: Array) -> Array:
            return model(rows.reshape(batch.x.shape))

        clean, is_wrong = logits(x), y[:, None] != jnp.arange(schema.outputs)
        found = [margins(clean, y), self._pgd(logits, threat, x, y, Aim(is_wrong, True), first)]
        if split == "test":
            likeliest = jnp.argsort(jnp.where(is_wrong, -clean, jnp.inf), axis=1).T[: schema.outputs - 1]
            rivals = jnp.concatenate(
                [is_wrong[None], likeliest[: self.targets, :, None] == jnp.arange(schema.outputs)]
            )
            aims = Aim(rivals, jnp.arange(len(rivals)) == 0), jax.random.split(second, len(rivals))
            found.append(jax.lax.map(lambda own: self._apgd(logits, threat, x, y, *own), aims).min(axis=0))
            found.append(self._square(logits, threat, x, y, schema, third))
        return {"robust_accuracy": jnp.stack(found).min(axis=0) > 0}

    def _pgd(self, logits: Logits, threat: Threat, x: Array, y: Array, aim: Aim, key: Array) -> Array:
        """Like the other attacks, it returns each example's least margin."""

        def step(_: Array, state: search.Search) -> search.Search:
            return search.advance(logits, threat, step_length("auto", self.steps), x, y, aim, state)

        return jax.lax.fori_loop(0, self.steps + 1, step, search.begin(threat.draw(x, key))).margin

    def _apgd(self, logits: Logits, threat: Threat, x: Array, y: Array, aim: Aim, key: Array) -> Array:
        lengths = jnp.asarray(apgd.checkpoints(self.test_steps))

        def step(number: Array, state: apgd.Apgd) -> apgd.Apgd:
            return apgd.advance(logits, threat, x, y, aim, number, lengths[number], state)

        start = apgd.start(threat, x, jax.random.uniform(key, x.shape, x.dtype, -1, 1))
        return jax.lax.fori_loop(0, len(lengths), step, start).search.margin

    def _square(
        self, logits: Logits, threat: Threat, x: Array, y: Array, schema: Schema, key: Array
    ) -> Array:
        grid, (first, second) = square.Grid.of(schema.shape), jax.random.split(key)

        def step(number: Array, state: square.Square) -> square.Square:
            return square.advance(
                logits, grid, threat, x, y, number, jax.random.fold_in(second, number), state
            )

        start = square.start(grid, threat, x, jax.random.split(first, len(x)))
        return jax.lax.fori_loop(0, self.queries, step, start).margin
