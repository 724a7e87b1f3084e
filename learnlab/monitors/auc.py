"""The area under the ROC curve: the chance that a positive example outscores a negative one, ties as half.

With several classes it is the mean, over those in the split, for each one's probability against the rest.
"""

import numpy as np
import scipy

from learnlab.interfaces import Metric, Monitor
from learnlab.interfaces.needs import CLASSES, ONE_TARGET


class Auc(Monitor):
    requires = (CLASSES, ONE_TARGET)
    metrics = (Metric("auc", maximize=True, is_share=True),)

    def score(self, scores: np.ndarray, y: np.ndarray) -> dict[str, float]:
        if len(classes := np.unique(y)) < 2 or np.isnan(scores).any():
            return {"auc": np.nan}
        if scores.shape[1] == 1:
            return {"auc": _area(scores[:, 0], y > 0)}
        with np.errstate(invalid="ignore"):
            chances = scipy.special.log_softmax(scores, axis=1)
        return {"auc": float(np.mean([_area(chances[:, label], y == label) for label in classes]))}


def _area(scores: np.ndarray, is_positive: np.ndarray) -> float:
    negatives, positives = np.sort(scores[~is_positive]), scores[is_positive]
    beaten = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(beaten.mean() / (2 * len(negatives)))
