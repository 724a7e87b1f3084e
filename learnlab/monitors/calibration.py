"""The expected calibration error (ECE; Guo et al.) and the negative log-likelihood (NLL).

Predictions are put in bins of equal width by their confidence, the probability of the predicted class. ECE is
the mean over examples of the gap between their bin's accuracy and its mean confidence.
"""

import numpy as np
import scipy

from learnlab.interfaces import Metric, Monitor
from learnlab.interfaces.needs import CLASSES, ONE_TARGET
from learnlab.settings import Count


class Calibration(Monitor):
    requires = (CLASSES, ONE_TARGET)
    metrics = (Metric("ece"), Metric("nll"))

    bins: Count

    def score(self, scores: np.ndarray, y: np.ndarray) -> dict[str, float]:
        if not np.isfinite(scores).all():
            return {"ece": np.nan, "nll": np.nan}
        if scores.shape[1] == 1:
            scores, y = np.hstack([np.zeros_like(scores), scores]), np.maximum(y, 0)
        logs = scipy.special.log_softmax(scores, axis=1)
        confidences = np.exp(logs.max(axis=1))
        bins = np.ceil(confidences * self.bins).astype(int)
        gaps = np.bincount(bins, (logs.argmax(axis=1) == y) - confidences)
        return {"ece": np.abs(gaps).sum() / len(y), "nll": -logs[np.arange(len(y)), y].mean()}
