"""Muon (Jordan et al.): momentum orthogonalized by Newton-Schulz steps.

It moves every weight matrix, and every convolution kernel as a (fan-in, fan-out) matrix. Vectors such as
biases move by Adam, at `adam_lr`, which follows the schedule in proportion.
"""

from typing import Annotated

import jax
import optax
import pydantic
from jax import Array

from learnlab.interfaces import Budget, Problem, Scalar
from learnlab.optimizers.adapter import Adapter
from learnlab.problems.risk import EmpiricalRisk
from learnlab.settings import Fraction, NonNegative, Positive


class Muon(Adapter):
    lr: Positive
    beta: Fraction
    weight_decay: NonNegative
    ns_steps: Annotated[int, pydantic.Field(gt=0, le=1000)]
    adam_lr: Positive

    def idle(self, problem: Problem, budget: Budget) -> dict[str, str]:
        if isinstance(problem, EmpiricalRisk):
            shapes = problem.network.shapes
        else:
            shapes = [leaf.shape for leaf in jax.tree.leaves(problem.facts.minimizer)]
        if not shapes:
            return {}
        if all(len(shape) > 1 for shape in shapes):
            return {"optimizer.adam_lr": "it moves vectors such as biases, and there are none"}
        if all(len(shape) <= 1 for shape in shapes):
            keys = [f"optimizer.{name}" for name in ("lr", "beta", "weight_decay", "ns_steps")]
            return dict.fromkeys(keys, "there are no matrices, and vectors move by Adam at optimizer.adam_lr")
        return {}

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        return optax.contrib.muon(
            lr,
            beta=self.beta,
            weight_decay=self.weight_decay,
            ns_steps=self.ns_steps,
            adam_learning_rate=self.adam_lr * lr / self.lr,
            muon_weight_dimension_numbers=lambda params: jax.tree.map(_as_matrix, params),
        )


def _as_matrix(weight: Array) -> optax.contrib.MuonDimensionNumbers | None:
    last = weight.ndim - 1
    return optax.contrib.MuonDimensionNumbers(tuple(range(last)), last) if last > 0 else None
