"""Muon (Jordan et al.): momentum orthogonalized by Newton-Schulz steps.

It moves every weight matrix, and every convolution kernel as a (fan-in, fan-out) matrix. Vectors such as
biases move by Adam, at `adam_lr`, which follows the schedule in proportion.
"""

from typing import Annotated

import jax
import optax
import pydantic
from jax import Array

from learnlab.interfaces import Problem, Scalar, Unused
from learnlab.optimizers.adapter import Adapter
from learnlab.settings import Fraction, NonNegative, Positive


class Muon(Adapter):
    unused_settings = (
        Unused(
            ("optimizer.adam_lr",),
            "it moves vectors such as biases, and there are none",
            lambda self, problem, budget: all(_are_matrices(problem)),
        ),
        Unused(
            ("optimizer.lr", "optimizer.beta", "optimizer.weight_decay", "optimizer.ns_steps"),
            "there are no matrices, and vectors move by Adam at optimizer.adam_lr",
            lambda self, problem, budget: not any(_are_matrices(problem)),
        ),
    )

    lr: Positive
    beta: Fraction
    weight_decay: NonNegative
    ns_steps: Annotated[int, pydantic.Field(gt=0, le=1000)]
    adam_lr: Positive

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        return optax.contrib.muon(
            lr,
            beta=self.beta,
            weight_decay=self.weight_decay,
            ns_steps=self.ns_steps,
            adam_learning_rate=self.adam_lr * lr / self.lr,
            muon_weight_dimension_numbers=lambda params: jax.tree.map(_as_matrix, params),
        )


def _are_matrices(problem: Problem) -> list[bool]:
    return [leaf.ndim > 1 for leaf in jax.tree.leaves(problem.parameter_shapes())]


def _as_matrix(weight: Array) -> optax.contrib.MuonDimensionNumbers | None:
    last = weight.ndim - 1
    return optax.contrib.MuonDimensionNumbers(tuple(range(last)), last) if last > 0 else None
