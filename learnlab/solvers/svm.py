"""The linear SVM: mean hinge + (weight/2) |w|^2, with an unpenalized bias, one class against the rest.

scikit-learn's C is 1 / (weight n). It needs features^2 memory, and one pass an iteration.
"""

import math
from typing import Self

import jax.numpy as jnp
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Fitted, Loss, Params, Schema
from learnlab.settings import Count, Positive
from learnlab.solvers.blocks import Blocks
from learnlab.solvers.hinge import OneVsRest, separate, signs
from learnlab.solvers.solver import Fitting, Solution, Solver

MAX_FEATURES = 12_000


class Affine(Fitted):
    def __call__(self, x: Array) -> Array:
        return x.reshape(len(x), -1) @ self.params["weights"] + self.params["offsets"]

    def norms(self) -> Array:
        return jnp.linalg.norm(self.params["weights"], axis=0)

    def offsets(self) -> Array:
        return self.params["offsets"]

    def diagonal(self, x: Array) -> Array:
        """K(x, x), for the linear kernel."""
        return jnp.sum(x.reshape(len(x), -1) ** 2, axis=1)


class Svm(Solver):
    penalty = "required"

    tolerance: Positive
    iterations: Count

    def criterion(self, schema: Schema) -> Loss:
        return OneVsRest().prepare(schema)

    def prepare(self, problem: Fitting) -> Self:
        if (features := math.prod(problem.schema.shape)) > MAX_FEATURES:
            raise Refusal(
                f"model=svm takes up to {MAX_FEATURES:,} features, and the data has {features:,}. "
                "Use model=kernel_svm model.kernel=linear, or model=linear loss=hinge."
            )
        return self

    def fit(self, problem: Fitting, key: Array) -> Solution:
        rows = Blocks(problem.size, problem.inputs, keep=True)
        y = signs(problem.data.train.y, problem.schema.outputs).astype(problem.dtype)
        w, b, report = separate(rows, None, y, problem.l2, self.tolerance, self.iterations)
        return Solution({"weights": w, "offsets": b}, report["iterations"] + 2, jnp.sum(w**2), report)

    def fitted(self, params: Params) -> Fitted:
        return Affine(params=params)
