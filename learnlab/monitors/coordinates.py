"""muP's coordinate check: the root mean square by which activations have changed since initialization.

It is taken at the first and the last hidden layer, and at the logits. After a few steps, none should depend
on the model's width.
"""

from dataclasses import replace
from typing import Any, Self, cast

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Budget, Metrics, Params, Problem, View
from learnlab.monitors.base import OnSample
from learnlab.workloads.risk import EmpiricalRisk, risk_of

COLUMNS = ("first_layer_change", "last_layer_change", "logit_change")


class Coordinates(OnSample):
    _reads_layers: bool = True

    def prepare(self, problem: Problem, budget: Budget) -> Self:
        if not (risk := risk_of(problem)) or risk.sparse_batches:
            raise Refusal("monitor=coordinates needs a network, on dense inputs.")
        return replace(self, _reads_layers=risk.network.graph.shows_hidden_layers)

    def measure(self, view: View) -> Metrics:
        problem = cast(EmpiricalRisk, view.problem)
        x = problem.data.normalizer(view.sample.x)

        def activations(params: Params) -> dict[str, Array]:
            layers: list[Any] = []

            def hidden(values: Array) -> Array:
                if values.size > 1:  # a model may probe this function with one number
                    layers.append(values)
                return values + 0

            logits = problem.network.train_scores(params, x, hidden, problem.state, view.key)
            found = (layers[0], layers[-1], logits) if self._reads_layers else (None, None, logits)
            return {name: own for name, own in zip(COLUMNS, found, strict=True) if own is not None}

        return jax.tree.map(_distance, activations(view.params), activations(view.initial()))


def _distance(one: Array, other: Array) -> Array:
    return jnp.sqrt(jnp.mean(jnp.square(one.astype("float32") - other.astype("float32"))))
