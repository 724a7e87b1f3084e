"""A trained model as a deterministic function of raw inputs."""

from typing import Any

import numpy as np
from jax import Array

from learnlab.data.normalization import Normalizer
from learnlab.interfaces import Params, Schema
from learnlab.models.network import Network, Statistics
from learnlab.settings import Component


class Predictor(Component):
    network: Network
    params: Params
    statistics: Statistics
    normalizer: Normalizer

    def __call__(self, x: Array) -> Array:
        """Scores of shape (examples, outputs). Images are in [0, 1]."""
        return self.network.scores(self.params, self.statistics, self.normalizer(x))

    def arrays(self) -> dict[str, Any]:
        normalizer = {"mean": self.normalizer.mean, "scale": self.normalizer.scale}
        return {"params": self.params, "statistics": self.statistics, "normalizer": normalizer}


def answers(scores: np.ndarray, schema: Schema) -> np.ndarray:
    """The user's own labels for these scores, or the values themselves for regression."""
    if schema.task == "regression":
        return scores[:, 0]
    chosen = (scores[:, 0] > 0).astype(int) if schema.task == "binary" else scores.argmax(axis=1)
    return np.array(schema.classes)[chosen]
