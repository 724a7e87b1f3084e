"""Naive Bayes: inputs are independent given the class. Scores are log posteriors, up to a constant.

    bernoulli     an input is present above `threshold`; p = (count + s) / (class size + 2 s), absence 1 - p
    multinomial   inputs are counts; p = (count + s) / (the class's total + s inputs)
    gaussian      a mean and a variance for each class and input

It reads raw inputs: normalizing would change what counts as present, and means nothing to the Gaussian form.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Fitted, Loss, Params, Schema, Unused
from learnlab.losses import CrossEntropy
from learnlab.settings import Positive
from learnlab.solvers.blocks import Blocks
from learnlab.solvers.solver import Fitting, Solution, Solver

VARIANCE_FLOOR = 1e-9  # added to each variance, as a fraction of the greatest


class Posterior(Fitted):
    def __call__(self, x: Array) -> Array:
        p, x = self.params, x.reshape(len(x), -1)
        if "means" in p:
            scores = p["offsets"] - jnp.sum((x[:, :, None] - p["means"]) ** 2 * p["precisions"], axis=1) / 2
        else:
            scores = p["offsets"] + (x > p["threshold"] if "threshold" in p else x) @ p["weights"]
        return scores[:, 1:] - scores[:, :1] if scores.shape[1] == 2 else scores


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

    def criterion(self, schema: Schema) -> Loss:
        if not schema.classifies:
            raise Refusal("model=naive_bayes needs classes, and the task is regression.")
        return CrossEntropy().prepare(schema)

    def prepare(self, problem: Fitting) -> Self:
        x = problem.data.train.x
        if self.kind == "multinomial" and x.min() < 0:
            raise Refusal("model.kind=multinomial needs counts, and some inputs are negative. Use gaussian.")
        if self.kind != "auto":
            return self
        present_or_not = problem.schema.pixel_max or np.all((x == 0) | (x == 1))
        return replace(self, kind="bernoulli" if present_or_not else "gaussian")

    def fit(self, problem: Fitting, key: Array) -> Solution:
        rows, y = Blocks(problem.size, problem.inputs, keep=False), problem.targets()
        y = jnp.concatenate([y < 0, y > 0], axis=1).astype(y.dtype) if problem.schema.task == "binary" else y
        sizes, s = y.sum(axis=0), self.smoothing
        priors = jnp.log(jnp.maximum(sizes, jnp.finfo(y.dtype).tiny) / problem.size)

        def class_sums(of: Callable[[Array, Array], Array]) -> Array:
            return rows.mean(lambda x, y: of(x, y).T.astype(y.dtype) @ y, rows.cut(y)) * problem.size

        if self.kind == "bernoulli":
            p = (class_sums(lambda x, y: x > self.threshold) + s) / (sizes + 2 * s)
            params = {"weights": jnp.log(p / (1 - p)), "offsets": priors + jnp.log1p(-p).sum(axis=0)}
            return Solution(params | {"threshold": jnp.asarray(self.threshold)}, 1)
        totals = class_sums(lambda x, y: x)
        if self.kind == "multinomial":
            return Solution(
                {"weights": jnp.log((totals + s) / (totals + s).sum(axis=0)), "offsets": priors}, 1
            )
        means = totals / jnp.maximum(sizes, 1)
        within = class_sums(lambda x, y: (x - y @ means.T) ** 2) / jnp.maximum(sizes, 1)
        overall = (
            (within + (means - totals.sum(axis=1, keepdims=True) / problem.size) ** 2) @ sizes / problem.size
        )
        variances = within + VARIANCE_FLOOR * overall.max()
        offsets = priors - jnp.log(variances).sum(axis=0) / 2
        return Solution({"means": means, "precisions": 1 / variances, "offsets": offsets}, 2)

    def fitted(self, params: Params) -> Fitted:
        return Posterior(params=params)
