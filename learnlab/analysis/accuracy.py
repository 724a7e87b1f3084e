"""The saved model's errors on one split: by class for a classifier, and as residuals for regression."""

from typing import Any

import numpy as np
from scipy import stats

from learnlab.analysis.interface import Analysis, Findings, Probability
from learnlab.analysis.pictures import Bars, Counts, Panel, Plot, Series
from learnlab.analysis.subject import SplitName, Subject
from learnlab.interfaces import Unused
from learnlab.losses import correct, predicted
from learnlab.settings import Count

MOST_NAMED = 30  # classes that a picture can still label


class Accuracy(Analysis):
    unused_settings = (
        Unused(
            ("analysis.delta",),
            "only an accuracy on held-out examples has an interval",
            lambda self, subject: not subject.schema.classifies or self.split == "train",
        ),
    )

    split: SplitName
    limit: Count | None
    delta: Probability

    def __call__(self, subject: Subject) -> Findings:
        split = subject.split(self.split, self.limit, sparse=True)
        scores = subject.scores(split)
        losses = np.asarray(subject.problem.criterion(scores, split.y), np.float64)
        losses = losses * subject.job.trial.loss_scale
        if subject.schema.task == "regression":
            summary, panels = _residuals(subject.labels(split.y), subject.labels(scores[:, 0]))
        else:
            summary, panels = self._classes(subject, split.y, scores)
        summary = {"examples": len(split.y), "loss": losses.mean(), **summary}
        return Findings(summary, subject.table(split, scores, loss=losses), {"accuracy": panels})

    def _classes(self, subject: Subject, y: Any, scores: Any) -> tuple[dict[str, Any], list[Panel]]:
        right, numbers = np.asarray(correct(scores, y)), np.maximum(y, 0)
        names = [str(name) for name in subject.schema.classes]
        by_class = {names[number]: right[numbers == number].mean() for number in np.unique(numbers)}
        summary = {"accuracy": right.mean(), "class_accuracy": by_class}
        if self.split != "train":  # where the errors are not independent draws
            interval = stats.binomtest(int(right.sum()), len(y)).proportion_ci(1 - self.delta)
            summary |= {"accuracy_low": interval.low, "accuracy_high": interval.high}
        title = f"{self.split} accuracy {right.mean():.2%}"
        if len(names) > MOST_NAMED:
            ranked = Series(None, np.arange(len(by_class)) + 1, sorted(by_class.values()))
            return summary, [Plot(title, "classes, worst first", "accuracy", [ranked], shares=True)]
        confusion = np.zeros((len(names), len(names)), int)
        np.add.at(confusion, (numbers, predicted(scores)), 1)
        errors = {name: 100 * (1 - accuracy) for name, accuracy in by_class.items()}
        return summary, [
            Counts(title, "prediction", "label", names, confusion),
            Bars("Error by class", "error, %", errors),
        ]


def _residuals(y: np.ndarray, values: np.ndarray) -> tuple[dict[str, Any], list[Panel]]:
    square = np.mean((values - y) ** 2)
    summary = {
        "rmse": np.sqrt(square),
        "mae": np.abs(values - y).mean(),
        "r2": 1 - square / y.var() if y.var() else None,
    }
    ends = [y.min(), y.max()]
    series = [Series(None, y, values, "cloud"), Series("exact", ends, ends, "dashed")]
    return summary, [Plot(f"RMSE {summary['rmse']:.4g}", "label", "prediction", series)]
