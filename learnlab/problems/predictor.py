"""A trained model as a deterministic function of raw inputs."""

from typing import Any

import numpy as np
from jax import Array

from learnlab.data.normalization import Normalizer
from learnlab.interfaces import Fitted, Precision, Schema
from learnlab.losses import predicted
from learnlab.settings import Component


class Predictor(Component):
    fitted: Fitted
    normalizer: Normalizer
    schema: Schema
    precision: Precision

    def __call__(self, x: Array) -> Array:
        """Scores of shape (examples, outputs). Images are in [0, 1]."""
        return self.fitted(self.normalizer(x))

    def answers(self, scores: np.ndarray) -> np.ndarray:
        """The user's own labels for these scores, or the values themselves for regression and projection."""
        if self.schema.task == "regression":
            return scores[:, 0]
        if self.schema.task == "projection":
            return scores
        # One cluster has one score too.
        return np.array(self.schema.classes)[predicted(scores).clip(max=len(self.schema.classes) - 1)]

    def arrays(self) -> dict[str, Any]:
        return self.fitted.arrays() | {
            "normalizer": {"mean": self.normalizer.mean, "scale": self.normalizer.scale}
        }
