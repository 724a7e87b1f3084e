"""The metric by which a workload's methods are ranked, and the checks that it means one thing for all."""

import logging
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from learnlab.config.plain import difference
from learnlab.data.targets import count_targets
from learnlab.errors import Refusal
from learnlab.interfaces.metric import BITS_PER_BYTE, GAP, OBJECTIVE, Metric
from learnlab.options import monitor_of
from learnlab.training.jobs import Job
from learnlab.workloads.examples import examples_of

log = logging.getLogger(__name__)

# From how many runs, and by which rank correlation, a metric is seen to oppose the loss.
FEWEST_RUNS, OPPOSED = 4, -0.5


class Measure(NamedTuple):
    """A metric, as a comparison applies it."""

    selecting: str  # the column that tuning may see
    reporting: str
    sign: int = -1  # 1 if higher is better
    is_share: bool = False
    resolution: float = 0.0  # the least change that `reporting` can show: for an accuracy, one example
    is_direction_assumed: bool = False  # see Metric
    others: tuple[str, ...] = ()  # columns that are shown beside `reporting`

    def as_loss(self, score: Any) -> Any:
        """A score of which less is better. A share of successes becomes an error rate."""
        return (self.is_share and self.sign > 0) - self.sign * score

    def as_score(self, loss: Any) -> Any:
        """The inverse of `as_loss`."""
        return self.sign * ((self.is_share and self.sign > 0) - loss)

    def require_direction(self, runs: Sequence[dict[str, Any]]) -> None:
        """Given some tuning runs' metrics: refuse to minimize by default what rises as the loss falls."""
        if not self.is_direction_assumed:
            return
        scores = pd.DataFrame(runs, columns=["val_loss", self.selecting], dtype=float).dropna()
        if len(scores) >= FEWEST_RUNS and scores.corr("spearman").iloc[0, 1] < OPPOSED:
            name = self.selecting.removeprefix("val_")
            raise Refusal(
                f"Runs with a lower loss have a higher {name}, and tuning would minimize that. In the "
                f'workload\'s file, write MAXIMIZE = ["{name}"]; or MAXIMIZE = [] if less is better.'
            )

    @staticmethod
    def of_verdicts(rows: pd.DataFrame) -> "Measure":
        """From one workload's rows of comparison.csv."""
        reporting, maximize = rows["metric"].iloc[0], rows["maximize"].iloc[0]
        return Measure(reporting.replace("test_", "val_", 1), reporting, 1 if maximize else -1)


def shared_measure(name: str, jobs: Sequence[Job]) -> Measure:
    """`jobs` has every candidate of every method on one workload."""
    first, problem = jobs[0].trial, jobs[0].trial.problem
    if not all(_same_data(jobs[0], job) for job in jobs):
        raise Refusal(
            "The methods must all have the same data. Set dataset keys for all of them, or in a workload."
        )
    if any(job.data_checksum != jobs[0].data_checksum for job in jobs):  # one text, under several tokenizers
        if name not in ("auto", BITS_PER_BYTE.name):
            raise Refusal(
                f"The methods' tokenizers differ, and metric={name} is for each token. Use "
                "metric=bits_per_byte."
            )
        name = BITS_PER_BYTE.name
    if name == BITS_PER_BYTE.name and not all(name in job.trial.metrics for job in jobs):
        raise Refusal(
            "metric=bits_per_byte needs a text, tokenizers that give it back unaltered, and the "
            "cross-entropy loss. Choose another tokenizer or metric."
        )
    if problem.splits and "val" not in problem.splits and name not in (OBJECTIVE.name, GAP.name):
        raise Refusal(
            "Tuning needs validation data. Set dataset.validation above 0, or have a workload's `data` "
            "return `val`, or use metric=objective."
        )
    if name == "auto":
        name = OBJECTIVE.name if first.ranked_by == GAP and first.metric == "auto" else first.ranked_by.name
    if name in (OBJECTIVE.name, GAP.name):
        _require_one_objective(name, jobs)
    metric, *_ = [job.trial.metric_named(name, "metric") for job in jobs]
    if metric.of_loss:
        _require_one_loss(name, jobs)
    split = "test" if "test" in problem.splits else "val"
    is_of_labels = problem.labelled and metric.is_share and metric.per_split
    resolution = _resolution(metric, problem.labelled, split) if is_of_labels else 0.0
    _require_one_monitor(metric, jobs)
    others = [own for own in first.metrics.values() if own != metric and own.per_split]
    is_monitored = any(own not in problem.logged_metrics() for own in (metric, *others))
    return Measure(
        metric.column(),
        metric.column(split),
        metric.sign,
        metric.is_share,
        resolution,
        metric.is_direction_assumed,
        tuple(own.column(split) for own in others if is_monitored),
    )


def _require_one_monitor(metric: Metric, jobs: Sequence[Job]) -> None:
    """A method that could choose the attack's radius would choose the least."""
    if not (name := monitor_of(metric.name)):
        return
    nodes = [(job.spec.config.get("monitor") or {}).get(name) or {} for job in jobs]
    if any("search" in node or difference(node, nodes[0]) for node in nodes):
        raise Refusal(
            f"The keys of monitor.{name} define metric={metric.name}, so no method may set or tune them. Set "
            "them for all the methods, or in a workload."
        )


def warn_of_unmeasured_aims(jobs: Sequence[Job]) -> None:
    """Name each regularizer that is for a metric which none of a study's jobs logs."""
    aims = {one.option_name(): one.aims_at for job in jobs for one in job.trial.problem.regularizers}
    for name, aim in aims.items():
        if aim and not any(aim in job.trial.metrics for job in jobs):
            log.warning(
                "learnlab: warning: regularizer=%s is for %s, which is not measured here. To tune and rank "
                "by it, give metric=%s.",
                *(name, aim, aim),
            )


def _resolution(metric: Metric, examples: Any, split: str) -> float:
    """About what one example changes: for AUC one pair, and for F1 one of the rarest class."""
    if metric.name not in ("auc", "f1"):
        return 1 / count_targets(examples.split_targets(split))
    for own in ("val", split):
        if len(counts := np.unique(examples.split_targets(own), return_counts=True)[1]) < 2:
            name = "validation" if own == "val" else own
            raise Refusal(
                f"metric={metric.name} needs two classes, and the {name} split has one. Make it larger."
            )
    pairs = counts.max() * counts.min()
    return float(1 / pairs if metric.name == "auc" else 1 / (2 * counts.min() * (len(counts) - 1)))


def _same_data(one: Job, other: Job) -> bool:
    """A dataset that is a whole objective has no checksum, and its keys define it."""
    if one.data_checksum is None:
        return not difference(one.spec.config["dataset"], other.spec.config["dataset"])
    texts = [job.data.text.checksum for job in (one, other) if job.data and job.data.text]
    if len(texts) == 2 and one.encoding != other.encoding:
        first, second = (job.spec.config["dataset"] | {"tokenizer": None} for job in (one, other))
        return texts[0] == texts[1] and not difference(first, second)
    return one.data_checksum == other.data_checksum


def _require_one_loss(metric: str, jobs: Sequence[Job]) -> None:
    losses = [(own.criterion, own.schema.task) for job in jobs if (own := examples_of(job.trial.problem))]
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
    models = [job.spec.config.get("model") or {} for job in jobs]
    if regularizers and any(difference(models[0], model) for model in models):
        raise Refusal(
            f"metric={metric} needs one objective, and its penalty is on models that differ. Use metric=loss."
        )
    known = [own * job.trial.loss_scale for own, job in zip(optima, jobs, strict=True) if own is not None]
    if metric == "gap" and not math.isclose(min(known), max(known), rel_tol=1e-6, abs_tol=1e-12):
        raise Refusal(
            "metric=gap needs one optimum, and the methods' problems differ in it. Use metric=loss."
        )
