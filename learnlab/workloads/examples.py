"""A problem made of examples: its batches, and its metrics on each split."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from learnlab.data.dataset import Split, Splits, sizes
from learnlab.data.normalization import raw_inputs
from learnlab.data.sparse import BLOCK_ENTRIES, SEGMENT, SparseMatrix
from learnlab.data.tokens.views import TokenSplit
from learnlab.interfaces import (
    Batch,
    Fitted,
    Labelled,
    Loss,
    Metric,
    Metrics,
    Params,
    Ratio,
    Schema,
    has_target,
    storage_dtype,
)
from learnlab.interfaces.mesh import batch_devices, shard_examples
from learnlab.interfaces.metric import ACCURACY, BITS_PER_BYTE, LOSS, PERPLEXITY
from learnlab.losses import CrossEntropy, PerPosition, correct, over_positions
from learnlab.workloads.blocks import BLOCK, block_rows, over_blocks
from learnlab.workloads.predictor import Predictor


class OnExamples(Labelled):
    data: Splits
    schema: Schema
    criterion: Loss
    sparse_batches: bool = False  # whether a batch of sparse inputs stays so, or is made dense
    bytes_per_token: Any = None  # of a text: see TextSize

    @abstractmethod
    def fitted(self, params: Params) -> Fitted: ...

    @property
    def is_linear(self) -> bool:
        """Whether the logits are an affine function of the inputs, or as cheap to hold for a whole split."""
        return False

    @property
    def is_sparse_linear(self) -> bool:
        """Then `batch(None)` has a `SparseMatrix`, and a pass over it costs only its entries."""
        return self.sparse_batches and self.is_linear and not self.accumulates

    @property
    def size(self) -> int:
        return len(self.data.train.y)

    @property
    def example_tokens(self) -> int | None:
        return self.schema.positions if self.schema.next_token else None

    @property
    def sizes(self) -> dict[str, int]:
        return sizes(self.data)

    def logged_metrics(self) -> tuple[Metric, ...]:
        own = [LOSS, ACCURACY] if self.schema.next_token else [ACCURACY, LOSS]
        own = [metric for metric in own if self.schema.classifies or metric is LOSS]
        derived = self.derived({"val_loss": 1.0})
        own += [metric for metric in (BITS_PER_BYTE, PERPLEXITY) if metric.column() in derived]
        return (*(own if "val" in self.sizes else ()), *super().logged_metrics())

    def split_targets(self, split: str) -> np.ndarray:
        return getattr(self.data, split).y

    def split_scores(self, params: Params, split: str) -> Array:
        predictor, examples, count = self.predictor(params), getattr(self.data, split), self.sizes[split]
        most = self._block_rows(examples)
        blocks = over_blocks(lambda rows: (None, predictor(self._take(examples, rows).x)), count, most=most)[
            1
        ]
        return blocks.reshape(-1, *blocks.shape[2:])[:count]

    def batch(self, rows: Array | None) -> Batch:
        return self._take(self.data.train, rows)

    def predictor(self, params: Params) -> Predictor:
        return self._predictor(self.fitted(params))

    def evaluation_losses(self, predictor: Predictor, batch: Batch, scores: Array) -> Array:
        return self.criterion(scores, batch.y)

    def measure(self, params: Params) -> Metrics:
        predictor = self.predictor(params)
        train = self._score(predictor, self.data.train, "train")
        objective = train["train_loss"].total / train["train_loss"].size + self.penalty(params)
        return {**train, **self._score(predictor, self.data.val, "val"), "objective": objective}

    def test(self, params: Params) -> Metrics:
        return {**self._score(self.predictor(params), self.data.test, "test")}

    def derived(self, metrics: dict[str, float]) -> dict[str, float]:
        loss = getattr(self.criterion, "inner", self.criterion)
        if not self.schema.next_token or type(loss) is not CrossEntropy:
            return {}
        losses = {split: metrics[f"{split}_loss"] for split in self.sizes if f"{split}_loss" in metrics}
        derived = {f"{split}_perplexity": math.exp(min(loss, 700)) for split, loss in losses.items()}
        for split, loss in losses.items() if self.bytes_per_token else ():
            derived[f"{split}_bits_per_byte"] = loss / math.log(2) / self.bytes_per_token[split]
        return derived

    def validation_margin(self, fall: np.ndarray, loss: np.ndarray) -> np.ndarray:
        """Two standard errors of the mean change in the examples' losses, to second order in the logits.

        A change d in the logits that lowers the training loss by `fall` has mean d^2 near 2 fall, and an
        example's squared loss changes by d times its residual. For a log loss the variance is 2 fall.
        """
        variance = 4 * fall * loss if self.schema.task == "regression" else 2 * fall
        return 2 * np.sqrt(variance / sizes(self.data)["val"])

    def export(self, params: Params) -> dict[str, Any]:
        return self.predictor(params).arrays()

    def describe(self) -> dict[str, Any]:
        return {
            "schema": {k: v for k, v in asdict(self.schema).items() if v is not None or k == "pixel_max"},
            "normalize": self.data.normalizer.kind,
            "examples": sizes(self.data),
        }

    def total(self, function: Callable[[Batch], Any], split: Split, among: range | None = None) -> Any:
        """Sum over a split, or `among` its rows, the pytree that `function` gives for each example."""
        count, stride = (len(among), among.step) if among else (len(split.y), 1)
        if self.is_sparse_linear and count == len(split.y):
            return jax.tree.map(lambda values: values.sum(axis=0), function(self._take(split, None)))

        def block_total(rows: Array) -> tuple[None, Any]:
            values = function(self._take(split, stride * jnp.minimum(rows, count - 1)))
            return None, jax.tree.map(lambda value: jnp.sum(value.T, axis=-1, where=rows < count).T, values)

        blocks = over_blocks(block_total, count, most=self._block_rows(split))[1]
        return jax.tree.map(lambda totals: totals.sum(axis=0), blocks)

    def _take(self, split: Split, rows: Array | None) -> Batch:
        dtype = storage_dtype(self.precision)
        if isinstance(split.x, SparseMatrix):
            return self._take_sparse(split, rows)
        if isinstance(split, TokenSplit):
            rows = jnp.arange(split.count) if rows is None else rows
            x, y = split.x[rows], split.y[rows]
        elif rows is None:
            (x, y), rows = split, jnp.arange(len(split.y))
        else:
            x, y = (jnp.take(array, rows, axis=0, mode="clip") for array in split)
        if rows.ndim == 1:
            x = shard_examples(x)
        return Batch(raw_inputs(x, dtype), y, rows)

    def _take_sparse(self, split: Split, rows: Array | None) -> Batch:
        dtype, every = storage_dtype(self.precision), jnp.arange(len(split.y))
        if rows is None and self.is_sparse_linear:
            return Batch(split.x.astype(dtype), split.y, every)
        rows = every if rows is None else rows
        x = shard_examples(split.x.take(rows).astype(dtype))
        return Batch(
            x if self.sparse_batches else x.dense(), jnp.take(split.y, rows, axis=0, mode="clip"), rows
        )

    def _block_rows(self, split: Split) -> int:
        if self.sparse_batches:
            return max(1, min(BLOCK, BLOCK_ENTRIES // (SEGMENT * split.x.longest)))
        fitting = min(self.eval_batch_size, batch_devices() * (self.micro_batch_size or self.eval_batch_size))
        return max(batch_devices() * block_rows(self.schema), fitting)

    def _predictor(self, fitted: Fitted) -> Predictor:
        normalizer = self.data.normalizer
        return Predictor(fitted=fitted, normalizer=normalizer, schema=self.schema, precision=self.precision)

    def _scored(self, predictor: Predictor, batch: Batch) -> dict[str, Array]:
        """For each example. Where it has several targets: the sums over them, and their number."""
        scores = predictor(batch.x)
        if isinstance(self.criterion, PerPosition):
            functions: dict[str, Any] = {"loss": self.criterion.inner}
            functions |= {"accuracy": correct} if self.schema.classifies else {}
            sums = {name: over_positions(function, scores, batch.y) for name, function in functions.items()}
            return sums | {"targets": has_target(batch.y).sum(axis=1)}
        found = {"loss": self.evaluation_losses(predictor, batch, scores)}
        return found | ({"accuracy": correct(scores, batch.y)} if self.schema.classifies else {})

    def _score(self, predictor: Predictor, split: Split | None, name: str) -> dict[str, Ratio]:
        if split is None:
            return {}
        rows = self.measured_rows(name)
        mislabelled = getattr(self.data, "mislabelled", None) if name == "train" else None

        def scored(batch: Batch) -> dict[str, Array]:
            found = self._scored(predictor, batch)
            if mislabelled is not None:
                found["mislabelled"] = jnp.asarray(mislabelled)[batch.rows]
                found["memorized"] = found["mislabelled"] & found["accuracy"]
            return found

        totals = self.total(scored, split, rows)
        count = totals.pop("targets", len(rows))
        counts = {"memorized": jnp.maximum(totals.pop("mislabelled", 0), 1)}
        return {f"{name}_{kind}": Ratio(total, counts.get(kind, count)) for kind, total in totals.items()}


def examples_of(problem: object) -> OnExamples | None:
    """The capability of scoring a model's logits on labelled examples. None if a problem lacks it."""
    return problem if isinstance(problem, OnExamples) else None
