"""The empirical risk of a model on labelled examples."""

import itertools
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.data.dataset import Data, Split, Splits
from learnlab.data.normalization import raw_inputs
from learnlab.interfaces import (
    Batch,
    Facts,
    Loss,
    Metrics,
    Model,
    Params,
    Precision,
    Probe,
    Problem,
    Ratio,
    Regularizer,
    storage_dtype,
)
from learnlab.losses import correct
from learnlab.models.network import FittedNetwork, Network, make_network
from learnlab.problems.predictor import Predictor

BLOCK = 512  # examples evaluated at once, which bounds the memory of a pass over a split
STATISTICS_EXAMPLES = 1024  # training examples on which batch norm's statistics are measured


class EmpiricalRisk(Problem):
    data: Splits
    network: Network
    criterion: Loss

    @property
    def size(self) -> int:
        return len(self.data.train.y)

    def init(self, key: Array) -> Params:
        return self.network.init(key)

    def batch(self, rows: Array | None) -> Batch:
        return self._take(self.data.train, rows)

    def losses(self, params: Params, batch: Batch, key: Array) -> Array:
        """One training loss an example, with the regularizers' slots applied in order."""
        keys = [jax.random.split(jax.random.fold_in(key, i), 3) for i in range(len(self.regularizers))]

        def scores(x: Array) -> Array:
            layers = itertools.count()

            def hidden(activations: Array) -> Array:
                layer = next(layers)
                for regularizer, own in zip(self.regularizers, keys, strict=True):
                    activations = regularizer.hidden(activations, jax.random.fold_in(own[1], layer))
                return activations

            return self.network.train_scores(params, self.data.normalizer(x), hidden)

        def losses(examples: Batch) -> Array:
            found = scores(examples.x)
            if examples.blend is None:
                return self.criterion(found, examples.y)
            second, share = examples.blend
            return (1 - share) * self.criterion(found, examples.y) + share * self.criterion(found, second)

        model = Probe(scores, losses, self.network.schema, self.data.normalizer.mean)
        for regularizer, own in zip(self.regularizers, keys, strict=True):
            batch = jax.lax.stop_gradient(regularizer.perturb(batch, model, own[0]))
        total = losses(batch)
        for regularizer, own in zip(self.regularizers, keys, strict=True):
            total += regularizer.example_penalty(batch, model, own[2])
        return total

    def loss(self, params: Params, batch: Batch, key: Array) -> Array:
        return self.losses(params, batch, key).mean()

    def predictor(self, params: Params) -> Predictor:
        statistics = {}
        if self.network.has_statistics:
            sample = self.batch(jnp.arange(min(self.size, STATISTICS_EXAMPLES)))
            statistics = self.network.statistics(params, self.data.normalizer(sample.x))
        fitted = FittedNetwork(network=self.network, params=params, statistics=statistics)
        return Predictor(
            fitted=fitted,
            normalizer=self.data.normalizer,
            schema=self.network.schema,
            precision=self.precision,
        )

    def measure(self, params: Params) -> Metrics:
        predictor = self.predictor(params)
        train = self._score(predictor, self.data.train, "train")
        objective = train["train_loss"].total / self.size + self.penalty(params)
        return {**train, **self._score(predictor, self.data.val, "val"), "objective": objective}

    def test(self, params: Params) -> Metrics:
        return {**self._score(self.predictor(params), self.data.test, "test")}

    def export(self, params: Params) -> dict[str, Any]:
        return self.predictor(params).arrays()

    def describe(self) -> dict[str, Any]:
        splits = {"train": self.data.train, "val": self.data.val, "test": self.data.test}
        return {
            "schema": asdict(self.network.schema),
            "normalize": self.data.normalizer.kind,
            "examples": {name: len(split.y) for name, split in splits.items() if split is not None},
        }

    def total(self, function: Callable[[Batch], Any], split: Split) -> Any:
        """Sum over a split the pytree that `function` gives for each example, a block at a time."""
        count = len(split.y)
        blocks = -(-count // BLOCK)
        block = -(-count // blocks)

        def block_total(start: Array) -> Any:
            rows = start + jnp.arange(block)
            values = function(self._take(split, jnp.minimum(rows, count - 1)))
            return jax.tree.map(lambda value: jnp.sum(value.T, axis=-1, where=rows < count).T, values)

        return jax.tree.map(
            lambda totals: totals.sum(axis=0), jax.lax.map(block_total, block * jnp.arange(blocks))
        )

    def _take(self, split: Split, rows: Array | None) -> Batch:
        dtype = storage_dtype(self.precision)
        if rows is None:
            return Batch(raw_inputs(split.x, dtype), split.y, jnp.arange(len(split.y)))
        x, y = (jnp.take(array, rows, axis=0, mode="clip") for array in split)
        return Batch(raw_inputs(x, dtype), y, rows)

    def _score(self, predictor: Predictor, split: Split | None, name: str) -> dict[str, Ratio]:
        def each(batch: Batch) -> dict[str, Array]:
            scores = predictor(batch.x)
            found = {"loss": self.criterion(scores, batch.y)}
            if self.network.schema.task != "regression":
                found["accuracy"] = correct(scores, batch.y)
            return found

        if split is None:
            return {}
        return {
            f"{name}_{kind}": Ratio(total, len(split.y)) for kind, total in self.total(each, split).items()
        }


def empirical_risk(
    data: Data, model: Model, loss: Loss, regularizers: tuple[Regularizer, ...], precision: Precision
) -> EmpiricalRisk:
    return EmpiricalRisk(
        data=data.splits,
        network=make_network(model, data.schema, precision),
        criterion=loss.prepare(data.schema),
        regularizers=tuple(regularizer.prepare(data.schema) for regularizer in regularizers),
        precision=precision,
        facts=Facts(),
    )
