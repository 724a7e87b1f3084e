"""The linear SVM: mean hinge + (weight/2) |w|^2, with an unpenalized bias, one class against the rest.

scikit-learn's C is 1 / (weight n). On dense rows it needs features^2 memory, and one pass an iteration. On
sparse ones it needs no square matrix, and several passes an iteration.
"""

import math
from typing import Self

import jax.numpy as jnp
from jax import Array

from learnlab.data.sparse import flat
from learnlab.errors import Refusal
from learnlab.interfaces import Fitted, Loss, Params, Schema
from learnlab.lectures.solvers.blocks import input_rows
from learnlab.lectures.solvers.hinge import OneVsRest, separate
from learnlab.settings import Count, Positive
from learnlab.workloads.solver import Fitting, Solution, Solver

MAX_FEATURES = 12_000


class Affine(Fitted):
    def __call__(self, x: Array) -> Array:
        return flat(x) @ self.params["weights"] + self.params["offsets"]

    @property
    def takes_sparse(self) -> bool:
        return True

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

    def takes_sparse(self) -> bool:
        return type(self) is Svm

    def prepare(self, problem: Fitting) -> Self:
        if (features := math.prod(problem.schema.shape)) > MAX_FEATURES and not problem.sparse_batches:
            raise Refusal(
                f"model=svm takes up to {MAX_FEATURES:,} dense features, and the data has {features:,}. "
                "Use dataset.sparse=true, model=kernel_svm model.kernel=linear, or model=linear "
                "loss=hinge."
            )
        return self

    def fit(self, problem: Fitting, key: Array) -> Solution:
        rows = input_rows(problem, keep=True)
        w, b, report = separate(problem, rows, None, self.tolerance, self.iterations)
        return Solution({"weights": w, "offsets": b}, report["iterations"] + 2, jnp.sum(w**2), report)

    def fitted(self, params: Params) -> Fitted:
        return Affine(params=params)
