"""Naive Bayes: inputs are independent given the class. Scores are log posteriors, up to a constant.

    bernoulli     an input is present above `threshold`; p = (count + s) / (class size + 2 s), absence 1 - p
    multinomial   inputs are counts; p = (count + s) / (the class's total + s inputs)
    gaussian      a mean and a variance for each class and input

It reads raw inputs: normalizing would change what counts as present, and means nothing to the Gaussian form.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from learnlab.data.sparse import flat, is_sparse
from learnlab.errors import Refusal
from learnlab.interfaces import Fitted, Loss, Params, Schema, Unused
from learnlab.lectures.solvers.blocks import input_rows
from learnlab.losses import CrossEntropy
from learnlab.settings import Positive
from learnlab.workloads.solver import Fitting, Solution, Solver

VARIANCE_FLOOR = 1e-9  # added to each variance, as a fraction of the greatest


class Posterior(Fitted):
    zero_is_absent: bool = False

    def __call__(self, x: Array) -> Array:
        p, x = self.params, flat(x)
        if "means" in p and is_sparse(x):
            weighted, squares = p["means"] * p["precisions"], _each(jnp.square, x) @ p["precisions"]
            scores = p["offsets"] + x @ weighted - (squares + jnp.sum(p["means"] * weighted, axis=0)) / 2
        elif "means" in p:
            scores = p["offsets"] - jnp.sum((x[:, :, None] - p["means"]) ** 2 * p["precisions"], axis=1) / 2
        else:
            seen = _each(lambda x: x > p["threshold"], x) if "threshold" in p else x
            scores = p["offsets"] + seen @ p["weights"]
        return scores[:, 1:] - scores[:, :1] if scores.shape[1] == 2 else scores

    @property
    def takes_sparse(self) -> bool:
        return self.zero_is_absent


def _each(function: Callable[[Array], Array], x: Any) -> Any:
    """A function of each input, which for sparse ones must be 0 at 0."""
    return x.with_values(function(x.values).astype(x.dtype)) if is_sparse(x) else function(x)


class NaiveBayes(Solver):
    unused_settings = (
        Unused(
            ("model.threshold",),
            "it belongs to model.kind=bernoulli",
            lambda self, *_: self.kind != "bernoulli",
        ),
        Unused(
            ("model.smoothing",),
            "model.kind=gaussian has no smoothing",
            lambda self, *_: self.kind == "gaussian",
        ),
    )

    raw = True

    kind: Literal["auto", "bernoulli", "multinomial", "gaussian"]
    smoothing: Positive
    threshold: float
    _zero_is_absent: bool | None = None  # kept from `prepare`, since compiled code traces the threshold

    def criterion(self, schema: Schema) -> Loss:
        if not schema.classifies:
            raise Refusal("model=naive_bayes needs classes, and the task is regression.")
        return CrossEntropy().prepare(schema)

    def takes_sparse(self) -> bool:
        is_absent = self.threshold >= 0 if self._zero_is_absent is None else self._zero_is_absent
        return type(self) is NaiveBayes and is_absent

    def prepare(self, problem: Fitting) -> Self:
        x = problem.data.train.x
        x, solver = x.values if is_sparse(x) else x, replace(self, _zero_is_absent=self.threshold >= 0)
        if self.kind == "multinomial" and x.min() < 0:
            raise Refusal("model.kind=multinomial needs counts, and some inputs are negative. Use gaussian.")
        if self.kind != "auto":
            return solver
        present_or_not = problem.schema.pixel_max or np.all((x == 0) | (x == 1))
        return replace(solver, kind="bernoulli" if present_or_not else "gaussian")

    def fit(self, problem: Fitting, key: Array) -> Solution:
        rows, y = input_rows(problem, keep=False), problem.targets()
        y = jnp.concatenate([y < 0, y > 0], axis=1).astype(y.dtype) if problem.schema.task == "binary" else y
        sizes, s = y.sum(axis=0), self.smoothing
        priors = jnp.log(jnp.maximum(sizes, jnp.finfo(y.dtype).tiny) / problem.size)

        def class_sums(of: Callable[[Array, Array], Array]) -> Array:
            return rows.mean(lambda x, y: (y.T @ of(x, y).astype(y.dtype)).T, rows.cut(y)) * problem.size

        if self.kind == "bernoulli":
            p = (class_sums(lambda x, y: _each(lambda x: x > self.threshold, x)) + s) / (sizes + 2 * s)
            params = {"weights": jnp.log(p / (1 - p)), "offsets": priors + jnp.log1p(-p).sum(axis=0)}
            return Solution(params | {"threshold": jnp.asarray(self.threshold)}, 1)
        totals = class_sums(lambda x, y: x)
        if self.kind == "multinomial":
            p = (totals + s) / (totals + s).sum(axis=0)
            return Solution({"weights": jnp.log(p), "offsets": priors}, 1)
        means = totals / jnp.maximum(sizes, 1)
        if problem.sparse_batches:
            squares = class_sums(lambda x, y: _each(jnp.square, x))
            within = jnp.maximum(squares / jnp.maximum(sizes, 1) - means**2, 0)
        else:
            within = class_sums(lambda x, y: (x - y @ means.T) ** 2) / jnp.maximum(sizes, 1)
        between = (means - totals.sum(axis=1, keepdims=True) / problem.size) ** 2
        overall = (within + between) @ sizes / problem.size
        variances = within + VARIANCE_FLOOR * overall.max()
        offsets = priors - jnp.log(variances).sum(axis=0) / 2
        return Solution({"means": means, "precisions": 1 / variances, "offsets": offsets}, 2)

    def fitted(self, params: Params) -> Fitted:
        return Posterior(params=params, zero_is_absent=self.takes_sparse())
