"""The empirical risk of a model whose examples come to the device a batch at a time."""

import dataclasses
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from learnlab.data.dataset import Split, StreamedSplits
from learnlab.data.normalization import raw_inputs
from learnlab.data.records import Records, refuse_whole_split
from learnlab.interfaces import Batch, Fetched, Metrics, Params, Streamed, storage_dtype
from learnlab.interfaces.mesh import shard_examples
from learnlab.models.network import FittedNetwork
from learnlab.workloads.blocks import over_blocks
from learnlab.workloads.predictor import Predictor
from learnlab.workloads.risk import EmpiricalRisk


class StreamedRisk(EmpiricalRisk, Streamed):
    @classmethod
    def of(cls, risk: EmpiricalRisk) -> "StreamedRisk":
        return cls(**{field.name: getattr(risk, field.name) for field in dataclasses.fields(risk)})

    def read(self, split: str, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, y = getattr(self.data, split)
        return x.read(rows), y.read(rows) if isinstance(y, Records) else y[rows]

    @property
    def is_unbounded(self) -> bool:
        return cast(StreamedSplits, self.data).is_unbounded

    def batch(self, rows: Any) -> Batch:
        if not isinstance(rows, Fetched):
            refuse_whole_split()
        return Batch(raw_inputs(rows.x, storage_dtype(self.precision)), rows.y, rows.rows)

    def measure(self, params: Params) -> Metrics:
        return {"objective": self.penalty(params)}

    def test(self, params: Params) -> Metrics:
        return {}

    def sums(self, model: dict[str, Any], examples: Fetched) -> dict[str, Array]:
        """A micro-batch at a time, since a whole batch's logits may not fit."""
        predictor, count = self._exported(model), len(examples.rows)

        def block_sums(places: Array) -> tuple[None, dict[str, Array]]:
            block = jax.tree.map(lambda part: jnp.take(part, places, axis=0, mode="clip"), examples)
            scores = self._scored(predictor, self.batch(shard_examples(block)))
            is_real = (block.rows >= 0) & (places < count)
            return None, {name: jnp.sum(values, where=is_real) for name, values in scores.items()}

        return jax.tree.map(
            jnp.sum, over_blocks(block_sums, count, most=-(-count // self.micro_batches_in(examples)))[1]
        )

    def block_scores(self, model: dict[str, Any], examples: Fetched) -> Array:
        return self._exported(model)(self.batch(examples).x)

    def _exported(self, model: dict[str, Any]) -> Predictor:
        fitted = FittedNetwork(network=self.network, params=model["params"], statistics=model["statistics"])
        return self._predictor(fitted)

    def _first_inputs(self) -> Array:
        return raw_inputs(cast(StreamedSplits, self.data).sample, storage_dtype(self.precision))

    def _take(self, split: Split, rows: Array | None) -> Batch:
        refuse_whole_split()
