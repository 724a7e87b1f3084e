"""A finished run's errors in the user's units, and whether it beats the trivial predictor.

That predictor answers the training split's mean, or its commonest class, whatever the input.
"""

import math
from typing import NamedTuple

import numpy as np

from learnlab.losses import CrossEntropy, Logistic, Squared
from learnlab.problems.examples import OnExamples
from learnlab.runs.divergence import large_data
from learnlab.runs.jobs import Job

LEAST_GAIN = 0.01  # the share of the trivial predictor's squared error that a regression must explain
RARE_CLASSES = (
    "Its loss is lower, so its scores do tell the classes apart; but the others are too rare to be the "
    "likeliest answer. Use `Run.scores` with a threshold of your own."
)

Targets = dict[str, np.ndarray]  # by split


class Assessment(NamedTuple):
    metrics: dict[str, float]  # RMSE and R² on each split, for regression
    trivial: dict[str, float]  # the trivial predictor's accuracy, or its RMSE and R², on each split
    warning: str  # empty if the model is better


def assess(job: Job, metrics: dict[str, float], start: float) -> Assessment:
    """`metrics` are the run's final ones, and `start` is its objective before any step."""
    problem = job.trial.problem
    if not isinstance(problem, OnExamples) or problem.schema.positions:
        return Assessment({}, {}, "")
    ys = {name: split.y for name in ("train", "val", "test") if (split := getattr(problem.data, name))}
    groups = ["train"], [name for name in ys if name != "train"] or ["train"]
    is_informed = False
    if problem.schema.classifies:
        own, trivial = dict[str, float](), _commonest(ys)
        has_log_loss = type(problem.criterion) in (CrossEntropy, Logistic)
        is_informed = has_log_loss and _has_lower_log_loss(metrics, ys, groups[1])
        fits, generalizes = (
            _is_more_accurate(metrics, trivial, ys, splits, is_informed) for splits in groups
        )
    elif problem.schema.task == "regression" and type(problem.criterion) is Squared:
        errors = {name: 2 * metrics[f"{name}_loss"] / job.trial.loss_scale for name in ys}
        constant = {name: float(np.mean((y - ys["train"].mean()) ** 2)) for name, y in ys.items()}
        unit = (job.encoding or {}).get("target_scale", 1.0)
        own, trivial = (_rmse_and_r2(squares, ys, unit) for squares in (errors, constant))
        fits, generalizes = (
            _pooled(errors, ys, splits) < (1 - LEAST_GAIN) * _pooled(constant, ys, splits)
            for splits in groups
        )
    else:
        return Assessment({}, {}, "")
    if generalizes:
        return Assessment(own, trivial, "")
    answer = "the commonest class" if problem.schema.classifies else "the mean"
    cause = RARE_CLASSES if is_informed else _likely_cause(job, metrics["objective"], start, fits)
    return Assessment(own, trivial, f"The model is no better than always answering {answer}. {cause}")


def _commonest(ys: Targets) -> dict[str, float]:
    classes, counts = np.unique(ys["train"], return_counts=True)
    return {f"{name}_accuracy": float(np.mean(y == classes[counts.argmax()])) for name, y in ys.items()}


def _has_lower_log_loss(metrics: dict[str, float], ys: Targets, splits: list[str]) -> bool:
    """By a twentieth, than that of answering each class's share of these splits."""
    counts = np.unique(np.concatenate([ys[name] for name in splits]), return_counts=True)[1]
    shares = counts / counts.sum()
    return _pooled({name: metrics[f"{name}_loss"] for name in ys}, ys, splits) < -0.95 * shares @ np.log(
        shares
    )


def _is_more_accurate(
    metrics: dict[str, float], trivial: dict[str, float], ys: Targets, splits: list[str], is_informed: bool
) -> bool:
    """By over a standard error of the trivial accuracy, unless the loss shows that the model knows more."""
    ours, theirs = (
        _pooled({name: found[f"{name}_accuracy"] for name in ys}, ys, splits) for found in (metrics, trivial)
    )
    error = 0 if is_informed else math.sqrt(theirs * (1 - theirs) / sum(len(ys[name]) for name in splits))
    return ours - theirs > error + 1e-9


def _pooled(means: dict[str, float], ys: Targets, splits: list[str]) -> float:
    return float(np.average([means[name] for name in splits], weights=[len(ys[name]) for name in splits]))


def _rmse_and_r2(squares: dict[str, float], ys: Targets, unit: float) -> dict[str, float]:
    found = {}
    for name, y in ys.items():
        found[f"{name}_rmse"] = math.sqrt(squares[name]) * unit
        found[f"{name}_r2"] = 1 - squares[name] / float(y.var()) if y.var() else math.nan
    return found


def _likely_cause(job: Job, objective: float, start: float, fits_training: bool) -> str:
    config = job.request.config
    has_rate = "lr" in (config.get("optimizer") or {})
    if has_rate and objective > 1.5 * start > 0:
        return f"Its objective rose to {objective / start:,.3g} times its start: lower optimizer.lr."
    if large := large_data(job):
        return large
    if fits_training:
        return (
            "It fits only the training examples: the inputs may say too little of the target, or it needs "
            "more examples or a regularizer."
        )
    remedies = ["more of train.epochs", "another optimizer.lr"] if has_rate else []
    remedies += ["a weaker regularizer"] if config.get("regularizer") else []
    tried = f" Or try {', or '.join(remedies)}." if remedies else ""
    return f"Nor is it on the training examples: the inputs may say too little of the target.{tried}"
