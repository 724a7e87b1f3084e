"""F1 of the predicted labels: 2 TP / (2 TP + FP + FN).

It is the positive class's for a binary task. With several classes it is their unweighted mean, over those
that the split has or the model answers.
"""

import numpy as np

from learnlab.contracts.needs import CLASSES, ONE_TARGET
from learnlab.interfaces import Monitor
from learnlab.losses import predicted


class F1(Monitor):
    requires = (CLASSES, ONE_TARGET)

    def score(self, scores: np.ndarray, y: np.ndarray) -> dict[str, float]:
        if np.isnan(scores).any():
            return {"f1": np.nan}
        answers, labels, classes = predicted(scores), np.maximum(y, 0), max(2, scores.shape[1])
        hits = np.bincount(labels[answers == labels], minlength=classes)
        named = np.bincount(labels, minlength=classes) + np.bincount(answers, minlength=classes)
        each = 2 * hits / np.maximum(named, 1)
        return {"f1": float(each[1] if scores.shape[1] == 1 else each[named > 0].mean())}
