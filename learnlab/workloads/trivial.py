"""The trivial predictor, which ignores its input, and the one check of a model against it.

It answers the training split's mean, its class frequencies or, for a language model, its token frequencies.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from learnlab.data.dataset import Data
from learnlab.data.records import Records
from learnlab.interfaces import Loss, Problem, has_target
from learnlab.losses import CrossEntropy, Logistic, PerPosition, Squared
from learnlab.workloads.examples import OnExamples

# The share of the trivial predictor's loss that a model must remove. A sample of classes is noisier.
LEAST_GAIN, LEAST_GAIN_ON_CLASSES = 0.01, 0.05
COUNTED_TOKENS = 2**21  # of a longer split of a text, evenly spaced windows are counted


class Trivial(NamedTuple):
    answer: str  # in words
    metrics: dict[str, float]  # under a model's names and in its units: the loss, or accuracy, or both
    targets: dict[str, int]  # their number in each split
    least_gain: float = LEAST_GAIN

    def is_beaten(self, metrics: Mapping[str, float], splits: Sequence[str] = ("train",)) -> bool:
        """Whether a model has a lower loss on these splits together, or is a standard error more accurate."""
        return self.has_higher_loss(metrics, splits) or self.is_less_accurate(metrics, splits, errors=1)

    def has_higher_loss(self, metrics: Mapping[str, float], splits: Sequence[str]) -> bool:
        own, models = self._pooled("loss", metrics, splits)
        return models < own - self.least_gain * abs(own)

    def is_less_accurate(self, metrics: Mapping[str, float], splits: Sequence[str], errors: float) -> bool:
        """By more than so many standard errors."""
        own, models = self._pooled("accuracy", metrics, splits)
        count = sum(self.targets[split] for split in splits)
        return models - own > errors * math.sqrt(own * (1 - own) / count) + 1e-9

    def gain(self, metrics: Mapping[str, float]) -> float:
        """What a model gains on the training split: the fall in the loss, or else the rise in accuracy."""
        own, models = self._pooled("loss", metrics, ["train"])
        if not math.isnan(own):
            return own - models
        own, models = self._pooled("accuracy", metrics, ["train"])
        return models - own

    def _pooled(self, kind: str, metrics: Mapping[str, float], splits: Sequence[str]) -> tuple[float, float]:
        """The trivial predictor's mean over the splits, and the model's. NaN where one has no such metric."""
        weights = [self.targets[split] for split in splits]
        values = [[found.get(f"{split}_{kind}") for split in splits] for found in (self.metrics, metrics)]
        own, models = np.average(np.array(values, float), axis=1, weights=weights)
        return float(own), float(models)


def trivial_predictor(problem: Problem, data: Data | None) -> Trivial | None:
    """None for a problem that predicts no target. The trials that share the data find it once."""
    if data is None or not isinstance(problem, OnExamples):
        return None
    if not problem.schema.classifies and problem.schema.task != "regression":
        return None
    loss = problem.criterion.inner if isinstance(problem.criterion, PerPosition) else problem.criterion
    key = "trivial", repr(loss), problem.eval_examples
    return data.remembered(key, lambda: _fitted(problem, loss, data))


def _fitted(problem: OnExamples, loss: Loss, data: Data) -> Trivial:
    """It is fitted to the whole training split, and measured on the rows that a model is."""
    whole = _targets(problem.split_targets("train"), range(problem.size))
    ys = {name: _targets(problem.split_targets(name), problem.measured_rows(name)) for name in problem.sizes}
    counts = {name: len(y) for name, y in ys.items()}
    if problem.schema.task == "regression":
        return Trivial("the mean", _regression_metrics(whole.mean(), ys, loss, data), counts)
    # Class -1 of a binary task is number 0. Half a count keeps an unseen class or token possible.
    frequencies = np.bincount(whole.clip(0), minlength=max(2, problem.schema.outputs)) + 0.5
    losses = -np.log(frequencies / frequencies.sum())
    metrics = {}
    if type(loss) in (CrossEntropy, Logistic):
        metrics = {f"{name}_loss": float(losses[y.clip(0)].mean()) for name, y in ys.items()}
    if problem.schema.next_token and metrics:
        return Trivial("the token frequencies", metrics, counts)
    metrics |= {f"{name}_accuracy": float(np.mean(y.clip(0) == losses.argmin())) for name, y in ys.items()}
    return Trivial("the commonest class", metrics, counts, LEAST_GAIN_ON_CLASSES)


def _regression_metrics(mean: float, ys: dict[str, np.ndarray], loss: Loss, data: Data) -> dict[str, float]:
    metrics, unit = {}, (data.encoding or {}).get("target_scale", 1.0)
    for name, y in ys.items():
        square = float(np.mean((y - mean) ** 2))
        if type(loss) is Squared:
            metrics[f"{name}_loss"] = square / 2 * data.loss_scale
            metrics |= regression_errors(name, square, float(y.var()), unit)
        else:
            with jax.enable_x64(False):
                losses = loss(np.full((len(y), 1), mean, np.float32), y.astype(np.float32))  # type: ignore[arg-type]
            metrics[f"{name}_loss"] = float(np.mean(losses)) * data.loss_scale
    return metrics


def regression_errors(split: str, square: float, variance: float, unit: float) -> dict[str, float]:
    """RMSE in the user's units, and R², from a split's mean squared error and its targets' variance."""
    r2 = 1 - square / variance if variance else math.nan
    return {f"{split}_rmse": math.sqrt(square) * unit, f"{split}_r2": r2}


def _targets(y: Any, rows: range) -> np.ndarray:
    """Those of some rows that are not masked, in one dimension."""
    if isinstance(y, np.ndarray):
        y = y[rows.start : rows.stop : rows.step]
    else:
        counted = np.array(rows[:: max(1, len(rows) * y.shape[1] // COUNTED_TOKENS)])
        y = y.read(counted) if isinstance(y, Records) else y[counted]
    return y[has_target(y)]


def errors_in_users_units(problem: Problem, data: Data | None, metrics: dict[str, float]) -> dict[str, float]:
    """RMSE and R² on each split, for regression under the squared loss."""
    errors: dict[str, float] = {}
    if data and isinstance(problem, OnExamples) and problem.schema.task == "regression":
        unit = (data.encoding or {}).get("target_scale", 1.0)
        for name in problem.sizes if type(problem.criterion) is Squared else ():
            if (loss := metrics.get(f"{name}_loss")) is not None:  # a tuning trial has no test loss
                variance = float(problem.split_targets(name).var())
                errors |= regression_errors(name, 2 * loss / data.loss_scale, variance, unit)
    return errors
