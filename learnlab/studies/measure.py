"""The metric by which a workload's methods are ranked, and the checks that it means one thing for all."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from learnlab.config.plain import difference
from learnlab.data.targets import count_targets
from learnlab.errors import Refusal
from learnlab.problems.examples import OnExamples
from learnlab.training.jobs import Job

MONITORED = ("auc", "f1")  # the metrics that the monitor of the same name logs
OF_CLASSES = ("accuracy", *MONITORED)  # these run from 0 to 1, and higher is better


def is_of_classes(column: str) -> bool:
    return column.rpartition("_")[2] in OF_CLASSES


class Measure(NamedTuple):
    selecting: str  # the metric that tuning may see
    reporting: str
    resolution: float = 0.0  # the least change that `reporting` can show: for an accuracy, one example

    @property
    def sign(self) -> int:
        """1 if higher is better, else -1."""
        return 1 if is_of_classes(self.selecting) else -1

    @staticmethod
    def reported_as(reporting: str) -> "Measure":
        return Measure(reporting.replace("test_", "val_"), reporting)


def shared_measure(metric: str, jobs: Sequence[Job]) -> Measure:
    """`jobs` has every candidate of every method on one workload."""
    problem = jobs[0].trial.problem
    if not all(_same_data(jobs[0], job) for job in jobs):
        raise Refusal(
            "The methods must all have the same data. Set dataset keys for all of them, or in a workload."
        )
    if any(job.data_checksum != jobs[0].data_checksum for job in jobs):  # one text, under several tokenizers
        if metric not in ("auto", "bits_per_byte"):
            raise Refusal(
                f"The methods' tokenizers differ, and metric={metric} is for each token. Use "
                "metric=bits_per_byte."
            )
        metric = "bits_per_byte"
    if metric == "bits_per_byte" and not all(_logs_bits_per_byte(job) for job in jobs):
        raise Refusal(
            "metric=bits_per_byte needs a text, tokenizers that give it back unaltered, and the "
            "cross-entropy loss. Choose another tokenizer or metric."
        )
    if metric == "auto" and isinstance(problem, OnExamples):
        metric = "accuracy" if problem.schema.classifies and not problem.schema.next_token else "loss"
    elif metric == "auto":
        metric = "objective"
    if metric not in (*OF_CLASSES, "bits_per_byte"):
        _require_one_loss(metric, jobs)
    if metric in ("objective", "gap"):
        _require_one_objective(metric, jobs)
        return Measure(metric, metric)
    for job in jobs:
        other = job.trial.problem
        if not isinstance(other, OnExamples) or (metric in OF_CLASSES and not other.schema.classifies):
            raise Refusal(f"This problem has no {metric} for one of the methods. Choose another metric.")
    assert isinstance(problem, OnExamples)
    val, test = problem.data.val, problem.data.test
    if val is None:
        raise Refusal(
            "Tuning needs validation data. Set dataset.validation above 0, or use metric=objective."
        )
    split, y = ("val", val.y) if test is None else ("test", test.y)
    for name, held in (("validation", val.y), (split, y)) if metric in MONITORED else ():
        if len(np.unique(held)) < 2:
            raise Refusal(f"metric={metric} needs two classes, and the {name} split has one. Make it larger.")
    return Measure(f"val_{metric}", f"{split}_{metric}", _resolution(metric, y))


def _resolution(metric: str, y: Any) -> float:
    """About what one example changes: for AUC one pair, and for F1 one of the rarest class."""
    if metric not in MONITORED:
        return 1 / count_targets(y) if metric == "accuracy" else 0.0
    counts = np.unique(y, return_counts=True)[1]
    pairs = counts.max() * counts.min()
    return float(1 / pairs if metric == "auc" else 1 / (2 * counts.min() * (len(counts) - 1)))


def _same_data(one: Job, other: Job) -> bool:
    """A dataset that is a whole objective has no checksum, and its keys define it."""
    if one.data_checksum is None:
        return not difference(one.request.config["dataset"], other.request.config["dataset"])
    texts = [job.data.text.checksum for job in (one, other) if job.data and job.data.text]
    if len(texts) == 2 and one.encoding != other.encoding:
        first, second = (job.request.config["dataset"] | {"tokenizer": None} for job in (one, other))
        return texts[0] == texts[1] and not difference(first, second)
    return one.data_checksum == other.data_checksum


def _logs_bits_per_byte(job: Job) -> bool:
    return "train_bits_per_byte" in job.trial.problem.derived({"train_loss": 1.0})


def _require_one_loss(metric: str, jobs: Sequence[Job]) -> None:
    problems = [job.trial.problem for job in jobs]
    losses = [(p.criterion, p.schema.task) for p in problems if isinstance(p, OnExamples)]
    if others := [loss for loss in losses if loss != losses[0]]:
        first, second = (f"{loss!r} for {task}".replace("()", "") for loss, task in (losses[0], others[0]))
        raise Refusal(
            f"metric={metric} needs one loss, and the methods define it differently: {first}, and {second}. "
            "Give them the same loss, or use metric=accuracy."
        )


def _require_one_objective(metric: str, jobs: Sequence[Job]) -> None:
    first, optima = jobs[0], [job.trial.problem.facts.optimum for job in jobs]
    if metric == "gap" and None in optima:
        raise Refusal("metric=gap needs a problem whose optimum is known. Use metric=objective.")
    regularizers = first.trial.problem.regularizers
    if any(job.trial.problem.regularizers != regularizers for job in jobs):
        raise Refusal(
            f"metric={metric} needs one objective, and the regularizers differ between trials. Use "
            "metric=loss."
        )
    models = [job.request.config.get("model") or {} for job in jobs]
    if regularizers and any(difference(models[0], model) for model in models):
        raise Refusal(
            f"metric={metric} needs one objective, and its penalty is on models that differ. Use metric=loss."
        )
    known = [own * job.trial.loss_scale for own, job in zip(optima, jobs, strict=True) if own is not None]
    if metric == "gap" and not math.isclose(min(known), max(known), rel_tol=1e-6, abs_tol=1e-12):
        raise Refusal(
            "metric=gap needs one optimum, and the methods' problems differ in it. Use metric=loss."
        )
