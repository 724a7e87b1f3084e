"""The empirical risk of a model on labelled examples."""

import itertools

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.data.dataset import STATISTICS_EXAMPLES, Data
from learnlab.interfaces import (
    Batch,
    Facts,
    Loss,
    Model,
    Params,
    Precision,
    Probe,
    Regularizer,
)
from learnlab.models.network import FittedNetwork, PureNetwork, make_network
from learnlab.problems.examples import OnExamples


class EmpiricalRisk(OnExamples):
    network: PureNetwork

    def init(self, key: Array) -> Params:
        return self.network.init(key)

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
            return self.criterion.blended(scores(examples.x), examples)

        model = Probe(scores, losses, self.schema, self.data.normalizer.mean)
        for regularizer, own in zip(self.regularizers, keys, strict=True):
            batch = jax.lax.stop_gradient(regularizer.perturb(batch, model, own[0]))
        total = losses(batch)
        for regularizer, own in zip(self.regularizers, keys, strict=True):
            total += regularizer.example_penalty(batch, model, own[2])
        return total

    def loss(self, params: Params, batch: Batch, key: Array) -> Array:
        return self.losses(params, batch, key).mean()

    def scores(self, params: Params, x: Array) -> Array:
        """The model's outputs in training, on raw inputs, with no regularizer acting."""
        return self.network.train_scores(params, self.data.normalizer(x), lambda activations: activations)

    def fitted(self, params: Params) -> FittedNetwork:
        statistics = {}
        if self.network.has_statistics:
            statistics = self.network.statistics(params, self.data.normalizer(self._first_inputs()))
        return FittedNetwork(network=self.network, params=params, statistics=statistics)

    def _first_inputs(self) -> Array:
        return self.batch(jnp.arange(min(self.size, STATISTICS_EXAMPLES))).x


def empirical_risk(
    data: Data, model: Model, loss: Loss, regularizers: tuple[Regularizer, ...], precision: Precision
) -> EmpiricalRisk:
    return EmpiricalRisk(
        data=data.splits,
        schema=data.schema,
        network=make_network(model, data.schema, precision),
        criterion=loss.prepare(data.schema),
        regularizers=tuple(regularizer.prepare(data.schema) for regularizer in regularizers),
        precision=precision,
        facts=Facts(),
    )
