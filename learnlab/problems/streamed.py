"""The empirical risk of a model whose examples come to the device a batch at a time."""

import dataclasses
from typing import Any, cast

import jax.numpy as jnp
import numpy as np
from jax import Array

from learnlab.data.dataset import Split, StreamedSplits, sizes
from learnlab.data.normalization import raw_inputs
from learnlab.data.records import refuse_whole_split
from learnlab.interfaces import Batch, Fetched, Metrics, Params, Streamed, storage_dtype
from learnlab.models.network import FittedNetwork
from learnlab.problems.risk import EmpiricalRisk


class StreamedRisk(EmpiricalRisk, Streamed):
    @classmethod
    def of(cls, risk: EmpiricalRisk) -> "StreamedRisk":
        return cls(**{field.name: getattr(risk, field.name) for field in dataclasses.fields(risk)})

    @property
    def sizes(self) -> dict[str, int]:
        return sizes(self.data)

    def read(self, split: str, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = getattr(self.data, split)
        return x.read(rows), y[rows]

    def batch(self, rows: Any) -> Batch:
        if not isinstance(rows, Fetched):
            refuse_whole_split()
        return Batch(raw_inputs(rows.x, storage_dtype(self.precision)), rows.y, rows.rows)

    def measure(self, params: Params) -> Metrics:
        return {"objective": self.penalty(params)}

    def test(self, params: Params) -> Metrics:
        return {}

    def sums(self, model: dict[str, Any], examples: Fetched) -> dict[str, Array]:
        fitted = FittedNetwork(network=self.network, params=model["params"], statistics=model["statistics"])
        scores = self._scored(self._predictor(fitted), self.batch(examples))
        return {name: jnp.sum(values, where=examples.rows >= 0) for name, values in scores.items()}

    def _first_inputs(self) -> Array:
        return raw_inputs(cast(StreamedSplits, self.data).sample, storage_dtype(self.precision))

    def _take(self, split: Split, rows: Array | None) -> Batch:
        refuse_whole_split()
