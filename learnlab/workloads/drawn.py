"""A workload that draws fresh examples for each step, as a PINN or a synthetic task does."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Metric, Metrics, Params, Precision, Regularizer, Workload
from learnlab.interfaces.metric import LOSS
from learnlab.interfaces.passes import model_pass
from learnlab.settings import supplied

_SPLITS = ("train", "val", "test")
_DRAW = 2**21  # folded into a step's key, so that the batch is independent of the loss's own random numbers


class Drawn(Workload):
    """A subclass gives `init`, `draw` and `batch_loss`; and `score` if it lists other `metrics`.

    Each split is `evaluation_batches` fixed draws, the same for every method, seed and batch size.
    """

    evaluation_batches: ClassVar[int] = 8
    evaluation_batch_size: ClassVar[int] = 256

    batch_size: int = supplied(1)

    @abstractmethod
    def draw(self, key: Array, size: int) -> Any:
        """A batch: any pytree of arrays that have a row for each example."""

    @abstractmethod
    def batch_loss(self, params: Params, batch: Any, key: Array) -> Array:
        """The mean over a batch."""

    def score(self, params: Params, batch: Any) -> dict[str, Array]:
        """A batch's value of each of its `metrics`, other than the loss."""
        return {}

    def prepare(self, regularizers: tuple[Regularizer, ...], precision: Precision, batch: int | None) -> Self:
        if batch is None:
            raise Refusal("This workload draws its examples, so train.batch_size must be a number.")
        return replace(super().prepare(regularizers, precision, batch), batch_size=batch)

    def logged_metrics(self) -> tuple[Metric, ...]:
        return (*self.metrics, LOSS, *super().logged_metrics())

    @property
    def size(self) -> int:
        return self.batch_size

    @property
    def splits(self) -> tuple[str, ...]:
        return _SPLITS

    def step_batch(self, rows: None, key: Array) -> Any:
        return self.draw(jax.random.fold_in(key, _DRAW), self.size)

    def batch(self, rows: Array | None) -> Any:
        """A fixed one, for monitors."""
        return self.draw(_key_of("train"), self.size if rows is None else len(rows))

    def loss(self, params: Params, batch: Any, key: Array) -> Array:
        return model_pass(self.batch_loss(params, batch, key), len(jax.tree.leaves(batch)[0]))

    def measure(self, params: Params) -> Metrics:
        found = self._scored(params, "train") | self._scored(params, "val")
        return {**found, "objective": found["train_loss"] + self.penalty(params)}

    def test(self, params: Params) -> Metrics:
        return {**self._scored(params, "test")}

    def _scored(self, params: Params, split: str) -> dict[str, Array]:
        def of_batch(key: Array) -> dict[str, Array]:
            batch = self.draw(jax.random.fold_in(key, _DRAW), self.evaluation_batch_size)
            return {"loss": self.batch_loss(params, batch, key)} | self.score(params, batch)

        values = jax.lax.map(of_batch, jax.random.split(_key_of(split), self.evaluation_batches))
        metrics = {metric.name: metric for metric in (LOSS, *self.metrics)}
        if odd := values.keys() ^ metrics.keys():
            raise Refusal(f"{type(self).__name__} has {min(odd)} in only one of `score` and `metrics`.")
        return {own.column(split): getattr(jnp, own.combine)(values[name]) for name, own in metrics.items()}


def _key_of(split: str) -> Array:
    return jax.random.key(_SPLITS.index(split), impl="threefry2x32")
