"""The verdict on a run that reached its end: whether it collapsed, and if not, whether its model is of use.

A run has collapsed if it is no better than the trivial predictor on the training examples because training
went wrong: its objective had been lower, or its network gives one output for any input. A run that was merely
short, or whose inputs say nothing of the target, has finished.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from learnlab.config.plain import foreign_targets, length_of
from learnlab.training.failure import Failure
from learnlab.training.jobs import Job
from learnlab.workloads.symptoms import is_floor, large_data
from learnlab.workloads.trivial import Trivial

# A run has diverged, though finite, if it ends at this multiple of its start; or at the second, and is no
# better than the trivial predictor. Growth ends no run early: accelerated methods come back from very far.
GROWTH, USELESS_GROWTH = 10, 2

RELAPSE = 0.05  # the share by which an earlier objective must be lower; less may be noise
RARE_CLASSES = (
    "Its loss is lower, so its logits do tell the classes apart; but the others are too rare to be the "
    "likeliest answer. Use `Run.scores` with a threshold of your own."
)


def has_grown(job: Job, objective: float, start: float, factor: float = GROWTH) -> bool:
    """Whether an optimizer has left the objective above `factor` times both its start and a trivial loss.

    The second is the trivial predictor's, or else 1. It keeps noise about a good start from counting.
    """
    if (
        not job.spec.config.get("optimizer")
        or objective <= factor * abs(start)
        or is_floor(job.trial.problem, start)
    ):
        return False
    trivial = job.trivial()
    return objective > factor * ((trivial and abs(trivial.metrics.get("train_loss", 0))) or 1)


def likely_cause(job: Job, step: int, metrics: dict[str, float], failure: Failure | None = None) -> str:
    """`metrics` are those of the evaluation, at `step`, that found the divergence."""
    if failure is None:
        return _usual_cause(job, step, metrics)
    if failure.was_growing or _large_data(job) or not foreign_targets(job.spec.config):
        return f"{failure.describe()} {_usual_cause(job, step, metrics)}"
    advice = "The loss was not growing, so suspect your code: train.debug=true finds the line."
    return f"{failure.describe()} {advice}"


def _usual_cause(job: Job, step: int, metrics: dict[str, float]) -> str:
    config, large = job.spec.config, _large_data(job)
    if step == 0:
        if math.isfinite(metrics.get("train_loss", math.nan)):
            return "The penalty is not finite before any step. Lower the regularizer's weight."
        can_scale = "init_scale" in (config.get("model") or {})
        start = "Lower model.init_scale, or the model's depth." if can_scale else "Check the problem's keys."
        return f"The loss is not finite in {job.trial.problem.precision} before any step. {large or start}"
    if not config.get("optimizer"):
        penalty = "Raise regularizer.l2.weight." if config.get("regularizer") else "Check the model's keys."
        return f"The model's solver failed. {large or penalty}"
    if "lr" not in config["optimizer"]:
        return large or "Check the optimizer's keys and the penalty."
    return f"{large} Or try a smaller optimizer.lr." if large else "Try a smaller optimizer.lr."


def _large_data(job: Job) -> str:
    return large_data(job.trial.problem, job.spec.value("dataset.scale_target") in (False, "auto"))


class Assessment(NamedTuple):
    status: str  # finished, collapsed or diverged
    cause: str = ""  # of a collapse
    warning: str = ""  # of a finished run whose model is no better than the trivial predictor on new data


def assess(
    job: Job, metrics: dict[str, float], objectives: Sequence[float], is_constant: Callable[[], bool]
) -> Assessment:
    """Judge the final model by its `metrics`, and the `objectives` of the evaluations that led to it."""
    if (trivial := job.trivial()) is None:
        return _against_its_start(job, metrics["objective"], objectives[0])
    useless = f"The model is no better than always answering {trivial.answer}."
    fits, objective, least = trivial.is_beaten(metrics), metrics["objective"], min(objectives)
    if not fits and job.spec.config.get("optimizer"):
        if has_grown(job, objective, objectives[0], USELESS_GROWTH):
            return Assessment("diverged")
        if objective - least > RELAPSE * abs(objective) and not is_floor(job.trial.problem, least):
            rise = f"Its objective rose from {least:.4g} to {objective:.4g}."
            return Assessment("collapsed", f"{useless} {rise} {_collapse_remedy(job)}")
        if is_constant():
            constant = "Its output does not depend on its input."
            return Assessment("collapsed", f"{useless} {constant} {_collapse_remedy(job)}")
    advice = _advice(job, trivial, metrics, fits)
    return Assessment("finished", warning=advice and f"{useless} {advice}")


def _against_its_start(job: Job, objective: float, start: float) -> Assessment:
    """Where no trivial predictor is known, the untrained model stands for one."""
    if objective < start or job.data or "train" not in job.trial.problem.splits:
        return Assessment("finished")
    useless = f"The model is no better than it began: its objective went from {start:.4g} to {objective:.4g}."
    if objective - start > RELAPSE * abs(start):
        return Assessment("collapsed", f"{useless} {_collapse_remedy(job)}")
    return Assessment("finished", warning=useless)


def _collapse_remedy(job: Job) -> str:
    config = job.spec.config
    remedies = ["a smaller optimizer.lr" if "lr" in config["optimizer"] else "other optimizer settings"]
    remedies += ["a weaker regularizer"] if config.get("regularizer") else []
    return _large_data(job) or f"Try {', or '.join(remedies)}."


def _advice(job: Job, trivial: Trivial, metrics: dict[str, float], fits_training: bool) -> str:
    """Empty if the model is better than the trivial predictor on the held-out examples."""
    left_out = ("train", "test") if job.spec.wants == "validation" else ("train",)
    held_out = [split for split in trivial.targets if split not in left_out] or ["train"]
    if trivial.is_beaten(metrics, held_out):
        is_no_more_accurate = "train_accuracy" in trivial.metrics and not trivial.is_less_accurate(
            metrics, held_out, errors=0
        )
        return RARE_CLASSES if is_no_more_accurate else ""
    if large := _large_data(job):
        return large
    if fits_training:
        return (
            "It fits only the training examples: the inputs may say too little of the target, or it needs "
            "more examples or a regularizer."
        )
    config = job.spec.config
    length = length_of(config).partition("=")[0]
    remedies = (
        [f"more of {length}", "another optimizer.lr"] if "lr" in (config.get("optimizer") or {}) else []
    )
    remedies += ["a weaker regularizer"] if config.get("regularizer") else []
    tried = f" Or try {', or '.join(remedies)}." if remedies else ""
    return f"Nor is it on the training examples: the inputs may say too little of the target.{tried}"
