"""A model's module, split once into pure functions of its parameters."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Fitted, Model, Params, Precision, Schema, storage_dtype
from learnlab.models.layers import Hidden
from learnlab.settings import Component

MAX_PARAMETERS = 2**32

Statistics = Any  # batch norm's means and variances, as a pytree


class PureNetwork(Component):
    """Batch norm keeps no running averages here.

    Those would belong to past gradient points, which are not the iterate that accelerated and averaging
    methods report. `statistics` measures them afresh at the parameters being evaluated, so optimizers
    carry no model state.
    """

    model: Model
    schema: Schema
    precision: Precision
    graph: Any
    has_statistics: bool

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Those of the parameters' arrays."""
        return self.graph.shapes

    @property
    def parameters(self) -> int:
        return sum(map(math.prod, self.shapes))

    @property
    def has_hidden_layer(self) -> bool:
        return self.graph.has_hidden_layer

    def init(self, key: Array) -> Params:
        # Drawn in float32, so that a seed gives the same start at every precision.
        params = nnx.to_pure_dict(nnx.state(self.model.module(self.schema, nnx.Rngs(key)), nnx.Param))
        return jax.tree.map(lambda leaf: leaf.astype(storage_dtype(self.precision)), params)

    def train_scores(self, params: Params, x: Array, hidden: Hidden) -> Array:
        """Scores with batch norm using the batch's own statistics."""
        return self._call(self._module(params, None), x, hidden)

    def scores(self, params: Params, statistics: Statistics, x: Array) -> Array:
        return self._call(self._module(params, statistics), x, lambda activations: activations)

    def statistics(self, params: Params, x: Array) -> Statistics:
        """Batch norm's statistics on the inputs `x`."""
        module = self._module(params, None)
        self._call(module, x, lambda activations: activations)
        return nnx.to_pure_dict(nnx.state(module, nnx.BatchStat))

    def _module(self, params: Params, statistics: Statistics | None) -> Any:
        training = statistics is None
        if training:
            statistics = jax.tree.map(
                lambda leaf: jnp.zeros(leaf.shape, storage_dtype(self.precision)), self.graph.statistics
            )
        params = jax.tree.map(lambda leaf: leaf.astype(self.precision), params)
        module = nnx.merge(self.graph.definition, params, statistics, copy=True)
        module.set_attributes(
            nnx.BatchNorm, use_running_average=not training, momentum=0.0, raise_if_not_found=False
        )
        return module

    def _call(self, module: Any, x: Array, hidden: Hidden) -> Array:
        return module(x.astype(self.precision), hidden).astype(storage_dtype(self.precision))


class FittedNetwork(Fitted):
    network: PureNetwork
    statistics: Statistics

    def __call__(self, x: Array) -> Array:
        return self.network.scores(self.params, self.statistics, x)

    def arrays(self) -> dict[str, Any]:
        return {"params": self.params, "statistics": self.statistics}


class _Graph:
    """A module's structure. Two are equal when their modules differ in real-valued settings at most."""

    def __init__(self, model: Model, schema: Schema) -> None:
        self._make, self._shape = lambda: model.module(schema, nnx.Rngs(0)), schema.shape
        module = nnx.eval_shape(self._make)
        self.shapes = [leaf.shape for leaf in jax.tree.leaves(nnx.state(module, nnx.Param))]
        self.definition = nnx.graphdef(module)
        self.statistics = nnx.to_pure_dict(nnx.state(module, nnx.BatchStat))

    @functools.cached_property
    def has_hidden_layer(self) -> bool:
        layers = []

        def hidden(activations: Array) -> Array:
            layers.append(activations.shape)
            return activations

        jax.eval_shape(
            lambda x: self._make()(x, hidden), jax.ShapeDtypeStruct((2, *self._shape), jnp.float32)
        )
        return bool(layers)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Graph) and self.definition == other.definition

    def __hash__(self) -> int:
        return hash(self.definition)


@functools.lru_cache(maxsize=64)
def make_network(model: Model, schema: Schema, precision: Precision) -> PureNetwork:
    graph = _Graph(model, schema)
    network = PureNetwork(
        model=model, schema=schema, precision=precision, graph=graph, has_statistics=bool(graph.statistics)
    )
    if network.parameters > MAX_PARAMETERS:
        raise Refusal(
            f"The model would have {network.parameters:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
            "Lower model.hidden, model.channels or model.width; under adaboost, also optimizer.max_rounds."
        )
    return network
