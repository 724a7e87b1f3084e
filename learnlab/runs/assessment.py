"""The verdict on a run that reached its end: whether it collapsed, and if not, whether its model is of use.

A run has collapsed if it is no better than the trivial predictor on the training examples because training
went wrong: its objective had been lower, or its network gives one output for any input. A run that was merely
short, or whose inputs say nothing of the target, has finished.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from learnlab.losses import Squared
from learnlab.problems.examples import OnExamples
from learnlab.runs.divergence import USELESS_GROWTH, has_grown, large_data
from learnlab.runs.jobs import Job
from learnlab.runs.trivial import Trivial, regression_errors

RELAPSE = 0.05  # the share by which an earlier objective must be lower; less may be noise
RARE_CLASSES = (
    "Its loss is lower, so its scores do tell the classes apart; but the others are too rare to be the "
    "likeliest answer. Use `Run.scores` with a threshold of your own."
)


class Assessment(NamedTuple):
    status: str  # finished, collapsed or diverged
    cause: str = ""  # of a collapse
    warning: str = ""  # of a finished run whose model is no better than the trivial predictor on new data


def assess(
    job: Job, metrics: dict[str, float], objectives: Sequence[float], is_constant: Callable[[], bool]
) -> Assessment:
    """Judge the final model by its `metrics`, and the `objectives` of the evaluations that led to it."""
    if (trivial := job.trivial()) is None:
        return Assessment("finished")
    useless = f"The model is no better than always answering {trivial.answer}."
    fits, objective, least = trivial.is_beaten(metrics), metrics["objective"], min(objectives)
    if not fits and job.request.config.get("optimizer"):
        if has_grown(job, objective, objectives[0], USELESS_GROWTH):
            return Assessment("diverged")
        if objective - least > RELAPSE * abs(objective):
            rise = f"Its objective rose from {least:.4g} to {objective:.4g}."
            return Assessment("collapsed", f"{useless} {rise} {_collapse_remedy(job)}")
        if is_constant():
            constant = "Its output does not depend on its input."
            return Assessment("collapsed", f"{useless} {constant} {_collapse_remedy(job)}")
    advice = _advice(job, trivial, metrics, fits)
    return Assessment("finished", warning=advice and f"{useless} {advice}")


def errors_in_users_units(job: Job, metrics: dict[str, float]) -> dict[str, float]:
    """RMSE and R² on each split, for regression under the squared loss."""
    problem, errors = job.trial.problem, dict[str, float]()
    if isinstance(problem, OnExamples) and problem.schema.task == "regression":
        unit = (job.encoding or {}).get("target_scale", 1.0)
        for name in problem.sizes if type(problem.criterion) is Squared else ():
            square = 2 * metrics[f"{name}_loss"] / job.trial.loss_scale
            errors |= regression_errors(name, square, float(problem.split_targets(name).var()), unit)
    return errors


def _collapse_remedy(job: Job) -> str:
    config = job.request.config
    remedies = ["a smaller optimizer.lr" if "lr" in config["optimizer"] else "other optimizer settings"]
    remedies += ["a weaker regularizer"] if config.get("regularizer") else []
    return large_data(job) or f"Try {', or '.join(remedies)}."


def _advice(job: Job, trivial: Trivial, metrics: dict[str, float], fits_training: bool) -> str:
    """Empty if the model is better than the trivial predictor on the held-out examples."""
    held_out = [split for split in trivial.targets if split != "train"] or ["train"]
    if trivial.is_beaten(metrics, held_out):
        is_no_more_accurate = "train_accuracy" in trivial.metrics and not trivial.is_less_accurate(
            metrics, held_out, errors=0
        )
        return RARE_CLASSES if is_no_more_accurate else ""
    if large := large_data(job):
        return large
    if fits_training:
        return (
            "It fits only the training examples: the inputs may say too little of the target, or it needs "
            "more examples or a regularizer."
        )
    config = job.request.config
    length = "train.steps" if config["train"]["steps"] else "train.epochs"
    remedies = (
        [f"more of {length}", "another optimizer.lr"] if "lr" in (config.get("optimizer") or {}) else []
    )
    remedies += ["a weaker regularizer"] if config.get("regularizer") else []
    tried = f" Or try {', or '.join(remedies)}." if remedies else ""
    return f"Nor is it on the training examples: the inputs may say too little of the target.{tried}"
