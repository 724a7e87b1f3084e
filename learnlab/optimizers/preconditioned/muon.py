"""Muon (Jordan et al.): momentum orthogonalized by Newton-Schulz steps.

It moves weight matrices, and convolution kernels as (fan-in, fan-out) matrices. Vectors such as biases move
by Adam, at `adam_lr`, which follows the schedule in proportion, and without weight decay. With `matrices`
hidden, so do embeddings and the output layer. `auto` is hidden for a model with an embedding, and else all.
"""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import jax
import optax
import pydantic
from jax import Array

from learnlab.interfaces import Budget, Problem, Scalar, Schedule, Unused
from learnlab.optimizers.adapter import Adapter
from learnlab.settings import Fraction, NonNegative, Positive


class Muon(Adapter):
    unused_settings = (
        Unused(
            ("optimizer.adam_lr",),
            "it moves vectors such as biases, and there are none",
            lambda self, problem, budget: all(self._moves(problem)),
        ),
        Unused(
            ("optimizer.lr", "optimizer.beta", "optimizer.weight_decay", "optimizer.ns_steps"),
            "there are no matrices for it, and the rest moves by Adam at optimizer.adam_lr",
            lambda self, problem, budget: not any(self._moves(problem)),
        ),
    )

    lr: Positive
    beta: Fraction
    weight_decay: NonNegative
    ns_steps: Annotated[int, pydantic.Field(gt=0, le=1000)]
    adam_lr: Positive
    matrices: Literal["auto", "hidden", "all"] = "all"
    _spared: tuple[str, ...] = ()  # the paths of the matrices that Adam moves

    def prepare(self, problem: Problem, budget: Budget, schedule: Schedule) -> Self:
        method = super().prepare(problem, budget, schedule)
        if self.matrices == "all" or (self.matrices == "auto" and not problem.has_embedding):
            return replace(method, matrices="all")
        flags = jax.tree.leaves_with_path(problem.hidden_weights())
        spared = tuple(jax.tree_util.keystr(path) for path, is_hidden in flags if not is_hidden)
        return replace(method, matrices="hidden", _spared=spared)

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        return optax.contrib.muon(
            lr,
            beta=self.beta,
            weight_decay=self.weight_decay,
            ns_steps=self.ns_steps,
            adam_learning_rate=self.adam_lr * lr / self.lr,
            muon_weight_dimension_numbers=lambda params: jax.tree.map_with_path(self._as_matrix, params),
        )

    def _moves(self, problem: Problem) -> list[bool]:
        return [
            bool(self._as_matrix(*pair)) for pair in jax.tree.leaves_with_path(problem.parameter_shapes())
        ]

    def _as_matrix(self, path: Any, weight: Array) -> optax.contrib.MuonDimensionNumbers | None:
        last = weight.ndim - 1
        if last < 1 or jax.tree_util.keystr(path) in self._spared:
            return None
        return optax.contrib.MuonDimensionNumbers(tuple(range(last)), last)
