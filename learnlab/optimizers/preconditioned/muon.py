"""Muon (Jordan et al.): momentum orthogonalized by Newton-Schulz steps.

It moves each weight as a (fan-in, fan-out) matrix, by its role's axes, and stacked layers one by one. Vectors
such as biases move by Adam, at `adam_lr`, which follows the schedule in proportion, and without weight decay.
With `matrices` hidden, so do embeddings and the head. `auto` is hidden for a model with an embedding, and
else all.
"""

from dataclasses import replace
from typing import Annotated, Any, Literal, Self

import jax
import optax
import pydantic

from learnlab.interfaces import Budget, Params, Problem, Role, Scalar, Schedule, Unused
from learnlab.optimizers.adapter import Adapter
from learnlab.settings import Fraction, NonNegative, Positive


class Muon(Adapter):
    unused_settings = (
        Unused(
            ("optimizer.matrices",),
            "there is no embedding and no head",
            lambda self, problem, budget: all(
                role.name in ("hidden", "vector") for role in jax.tree.leaves(problem.roles())
            ),
        ),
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
    matrices: Literal["auto", "hidden", "all"] = "auto"

    def prepare(self, problem: Problem, budget: Budget, schedule: Schedule) -> Self:
        method = super().prepare(problem, budget, schedule)
        if self.matrices != "auto":
            return method
        has_embedding = any(role.name == "embedding" for role in jax.tree.leaves(problem.roles()))
        return replace(method, matrices="hidden" if has_embedding else "all")

    def transformation(self, lr: Scalar) -> optax.GradientTransformation:
        return optax.contrib.muon(
            lr,
            beta=self.beta,
            weight_decay=self.weight_decay,
            ns_steps=self.ns_steps,
            adam_learning_rate=self.adam_lr * lr / self.lr,
            muon_weight_dimension_numbers=self._dimension_numbers,
        )

    def _dimension_numbers(self, params: Params) -> Any:
        """Optax also asks with Adam's arrays masked out of `params`."""

        def numbers(role: Role, weight: Any) -> Any:
            if isinstance(weight, optax.MaskedNode):
                return weight
            is_moved = self._orthogonalizes(role)
            return optax.contrib.MuonDimensionNumbers(role.input_axes, role.output_axes) if is_moved else None

        return jax.tree.map(numbers, self.roles, params)

    def _moves(self, problem: Problem) -> list[bool]:
        return list(map(self._orthogonalizes, jax.tree.leaves(problem.roles())))

    def _orthogonalizes(self, role: Role) -> bool:
        return role.is_matrix if self.matrices == "all" else role.name == "hidden"
