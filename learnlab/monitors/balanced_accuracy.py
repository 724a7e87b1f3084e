"""Balanced accuracy: the mean recall of the classes that a split has."""

import numpy as np

from learnlab.interfaces import Metric, Monitor
from learnlab.interfaces.needs import CLASSES, ONE_TARGET
from learnlab.losses import predicted


class BalancedAccuracy(Monitor):
    requires = (CLASSES, ONE_TARGET)
    metrics = (Metric("balanced_accuracy", maximize=True, is_share=True),)

    def score(self, scores: np.ndarray, y: np.ndarray) -> dict[str, float]:
        if np.isnan(scores).any():
            return {"balanced_accuracy": np.nan}
        labels = np.maximum(y, 0)
        hits, counts = np.bincount(labels, predicted(scores) == labels), np.bincount(labels)
        return {"balanced_accuracy": float(np.mean(hits[counts > 0] / counts[counts > 0]))}
