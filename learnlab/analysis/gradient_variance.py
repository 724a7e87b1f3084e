"""The exact variance of the stochastic gradient at the saved iterate.

    v = (1/n) sum_i |g_i - g|^2,    g_i the gradient of example i's loss, g their mean.

The mean of b examples drawn without replacement has variance v (n - b) / (b (n - 1)). A penalty on the
parameters adds the same to every g_i, so it changes neither. Two passes are made, one for g and one for the
deviations, so that nothing cancels; memory holds one block of gradients.
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from learnlab.analysis.interface import Analysis, Findings
from learnlab.analysis.pictures import Plot, Series
from learnlab.analysis.streaming import blocks, bound, each
from learnlab.analysis.subject import Subject
from learnlab.engine.step import TrainState
from learnlab.interfaces import Batch, Params
from learnlab.optimizers.finite_sum.base import sampling_factor
from learnlab.workloads.blocks import BLOCK
from learnlab.workloads.needs import SEPARATE_EXAMPLES, TRAINED_MODEL
from learnlab.workloads.predictor import Predictor

BLOCK_VALUES = 2**22  # gradient entries held at once, unless one gradient is larger


class GradientVariance(Analysis):
    requires = (TRAINED_MODEL, SEPARATE_EXAMPLES)

    def __call__(self, subject: Subject) -> Findings:
        problem = subject.risk(self.name)
        train, size = subject.split("train"), problem.size
        batch_size = subject.job.trial.budget.batch_size or size
        params = subject.predictor.fitted.params
        mean, deviations = _deviations(subject)
        variance = deviations.mean(dtype=np.float64)
        full = optax.tree.add(mean, jax.grad(lambda w: 0.0 + problem.penalty(w))(params))
        summary = {
            "examples": size,
            "batch_size": batch_size,
            "gradient_norm": optax.tree.norm(full),
            "example_variance": variance,
            "minibatch_variance": variance * sampling_factor(size, batch_size),
        }
        if hasattr(subject.job.trial.parts.optimizer, "variance"):
            summary["method_variance"] = _method_variance(subject, batch_size)
        warnings = tuple(
            f"These are gradients of the clean loss, without the regularizer {type(regularizer).__name__}."
            for regularizer in problem.regularizers
            if regularizer.acts_on_examples
        )
        table = subject.table(train, subject.scores(train), squared_deviation=deviations)
        return Findings(summary, table, {self.name: [*_plots(summary, deviations)]}, warnings)


def _deviations(subject: Subject) -> tuple[Params, np.ndarray]:
    """g, and |g_i - g|^2 for each training example."""
    train, criterion = subject.data.train, subject.problem.criterion

    def gradient(predictor: Predictor, x: Array, y: Array, weights: Any) -> Params:
        def total(params: Params) -> Array:
            moved = replace(predictor, fitted=replace(predictor.fitted, params=params))
            return jnp.sum(weights * criterion(moved(x), y))

        return jax.grad(total)(predictor.fitted.params)

    def squares(fixed: tuple[Predictor, Params], batch: Batch) -> Array:
        def one(x: Array, y: Array) -> Array:
            own = gradient(fixed[0], x[None], y[None], 1)
            return optax.tree.norm(optax.tree.sub(own, fixed[1]), squared=True)

        return jax.vmap(one)(batch.x, batch.y)

    block_sum = bound(gradient, subject.predictor)
    total = jax.tree.map(lambda leaf: np.zeros(leaf.shape), subject.predictor.fitted.params)
    for batch, real in blocks(train, subject.dtype):
        part = block_sum(batch.x, batch.y, np.arange(len(batch.y)) < real)
        total = jax.tree.map(lambda so_far, new: so_far + np.asarray(new), total, part)
    mean = jax.tree.map(lambda leaf: (leaf / len(train.y)).astype(subject.dtype), total)
    most = int(np.clip(BLOCK_VALUES // optax.tree.size(mean), 1, BLOCK))
    return mean, each(bound(squares, (subject.predictor, mean)), train, subject.dtype, most)


def _method_variance(subject: Subject, batch_size: int) -> float:
    trial = subject.job.trial

    def variance(arrays: Any, traced: Any, state: TrainState) -> Array:
        parts: Any = trial.signature.join(arrays, traced)
        return parts.optimizer.variance(parts.problem.with_state(state.model), state.optimizer, batch_size)

    return float(jax.jit(variance)(trial.arrays(), trial.traced, subject.train_state()))


def _plots(summary: dict[str, Any], deviations: np.ndarray) -> tuple[Plot, Plot]:
    size, own = summary["examples"], [summary["batch_size"]]
    sizes = np.unique(np.geomspace(1, max(size - 1, 1), 80).round())
    series = [
        Series("minibatch gradient", sizes, summary["example_variance"] * sampling_factor(size, sizes)),
        Series("at the run's batch size", own, [summary["minibatch_variance"]], "points"),
    ]
    if "method_variance" in summary:
        series.append(Series("the method's own estimator", own, [summary["method_variance"]], "points"))
    series.append(Series("|full gradient|²", sizes[[0, -1]], [summary["gradient_norm"] ** 2] * 2, "dashed"))
    ranked = np.cumsum(np.sort(deviations.astype(np.float64))[::-1])
    shares = Series(None, np.arange(size) + 1, ranked / (ranked[-1] or 1))
    return (
        Plot("Variance about the full gradient", "batch size", "variance", series, log_x=True, log_y=True),
        Plot("Where it comes from", "examples, largest first", "share", [shares], log_x=True, shares=True),
    )
