"""F1 of the predicted labels: 2 TP / (2 TP + FP + FN).

Of two classes it is the rarer one's, unless the labels say which is positive, as yes and no do. With several
classes it is their unweighted mean, over those that the split has or the model answers.
"""

from dataclasses import replace
from typing import Any, Literal, Self, cast

import numpy as np

from learnlab.interfaces import Budget, Metric, Monitor, Problem
from learnlab.interfaces.needs import CLASSES, ONE_TARGET
from learnlab.losses import predicted
from learnlab.workloads.examples import OnExamples

_POSITIVE = {"1", "true", "t", "yes", "y", "positive", "pos", "+"}
_NEGATIVE = {"0", "-1", "false", "f", "no", "n", "negative", "neg", "-"}


class F1(Monitor):
    requires = (CLASSES, ONE_TARGET)
    metrics = (Metric("f1", maximize=True, is_share=True),)

    of: Literal["auto", "positive"] = "auto"
    _number: int = 1  # of the class, among two
    _name: str | None = None

    def prepare(self, problem: Problem, budget: Budget) -> Self:
        examples = cast(OnExamples, problem)
        if len(classes := [str(label) for label in examples.schema.classes]) != 2:
            return self
        first, last = (label.lower() for label in classes)
        if self.of == "positive" or (first in _NEGATIVE and last in _POSITIVE):
            number = 1
        elif first in _POSITIVE and last in _NEGATIVE:
            number = 0
        else:
            number = int(np.mean(examples.split_targets("train") > 0) <= 0.5)
        return replace(self, _number=number, _name=classes[number])

    def resolved(self) -> dict[str, Any]:
        return {} if self._name is None else {"f1_class": self._name}

    def score(self, scores: np.ndarray, y: np.ndarray) -> dict[str, float]:
        if np.isnan(scores).any():
            return {"f1": np.nan}
        answers, labels, classes = predicted(scores), np.maximum(y, 0), max(2, scores.shape[1])
        hits = np.bincount(labels[answers == labels], minlength=classes)
        named = np.bincount(labels, minlength=classes) + np.bincount(answers, minlength=classes)
        each = 2 * hits / np.maximum(named, 1)
        return {"f1": float(each[self._number] if scores.shape[1] == 1 else each[named > 0].mean())}
