"""A trained model as a deterministic function of raw inputs."""

from collections.abc import Callable
from typing import Any

import numpy as np
from jax import Array

from learnlab.data.normalization import Normalizer
from learnlab.data.sparse import SparseMatrix, SparseRows
from learnlab.errors import Refusal
from learnlab.interfaces import Fitted, Precision, Schema, storage_dtype
from learnlab.losses import predicted
from learnlab.settings import Component
from learnlab.workloads.blocks import BLOCK, block_rows


class Predictor(Component):
    fitted: Fitted
    normalizer: Normalizer
    schema: Schema
    precision: Precision

    def __call__(self, x: Array) -> Array:
        """Outputs of shape (examples, outputs). Images are in [0, 1]."""
        if isinstance(x, SparseRows) and not self.fitted.takes_sparse:
            return self(x.dense())
        return self.fitted(self.normalizer(x))

    def answers(self, scores: np.ndarray) -> np.ndarray:
        """The user's own labels for these outputs, or the values themselves for regression and projection."""
        # A class may be ruled out by a score of -inf, but the best one needs a number.
        decisive = scores.max(axis=-1) if self.schema.task != "projection" else scores
        if len(lost := np.flatnonzero(~np.isfinite(decisive).reshape(len(scores), -1).all(axis=1))):
            raise Refusal(
                f"The model's outputs are not finite for {len(lost):,} of {len(scores):,} examples, the "
                f"first being example {lost[0] + 1}, so it cannot predict. Check them for huge values."
            )
        if self.schema.task == "regression":
            return scores[..., 0]
        if self.schema.task == "projection":
            return scores
        if self.schema.next_token:
            return predicted(scores)
        # One cluster has one score too.
        return np.array(self.schema.classes)[predicted(scores).clip(max=len(self.schema.classes) - 1)]

    def arrays(self) -> dict[str, Any]:
        return self.fitted.arrays() | {
            "normalizer": {"mean": self.normalizer.mean, "scale": self.normalizer.scale}
        }


def sparse_scores(apply: Callable[[Any], Array], predictor: Predictor, x: SparseMatrix) -> np.ndarray:
    """On the host. `apply` is the predictor, compiled."""
    dtype, scores = storage_dtype(predictor.precision), None
    for rows, block in x.padded_blocks(
        BLOCK if predictor.fitted.takes_sparse else block_rows(predictor.schema)
    ):
        found = np.asarray(apply(block.astype(dtype)))
        scores = np.empty((len(x), *found.shape[1:]), found.dtype) if scores is None else scores
        scores[rows] = found
    assert scores is not None
    return scores
