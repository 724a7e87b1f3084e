"""Principal components: the top eigenvectors of the covariance. It ignores the labels.

The loss is the squared distance from an input to its reconstruction. Each component's largest entry is
positive.
"""

import math
from dataclasses import replace
from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from learnlab._system.memory import require_memory
from learnlab.errors import Refusal
from learnlab.interfaces import Fitted, Params, Schema
from learnlab.lectures.geco.atoms import oriented
from learnlab.lectures.solvers.blocks import Blocks
from learnlab.settings import Count
from learnlab.workloads.solver import Fitting, Solution, Solver


class Projection(Fitted):
    def __call__(self, x: Array) -> Array:
        return (x.reshape(len(x), -1) - self.params["mean"]) @ self.params["components"]


class Pca(Solver):
    needs_labels = False

    components: Count

    def schema(self, given: Schema) -> Schema:
        if self.components > (inputs := math.prod(given.shape)):
            raise Refusal(f"model.components={self.components} is more than the data's {inputs} inputs.")
        return replace(given, task="projection", classes=tuple(range(1, self.components + 1)))

    def prepare(self, problem: Fitting) -> Self:
        inputs = math.prod(problem.schema.shape)
        require_memory(
            5 * inputs**2 * problem.dtype.itemsize, f"The covariance of {inputs:,} inputs needs", "Use fewer."
        )
        return self

    def fit(self, problem: Fitting, key: Array) -> Solution:
        mean = Blocks(problem.size, problem.inputs, keep=False).mean(lambda x: x.sum(axis=0))
        centred = Blocks(problem.size, lambda rows: problem.inputs(rows) - mean, keep=False)
        spectrum, vectors = jnp.linalg.eigh(centred.mean(lambda x: x.T @ x))
        kept = oriented(vectors[:, ::-1][:, : self.components])
        explained = spectrum[-self.components :].sum() / spectrum.sum()
        return Solution({"mean": mean, "components": kept}, 2, report={"explained_variance": explained})

    def fitted(self, params: Params) -> Fitted:
        return Projection(params=params)

    def losses(self, problem: Fitting, fitted: Any, x: Array, y: Array, scores: Array) -> Array:
        return jnp.sum((x - fitted.params["mean"] - scores @ fitted.params["components"].T) ** 2, axis=1)
