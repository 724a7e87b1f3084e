"""A model's module as pure functions of its parameters and its state."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import traverse_util
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Context, Fitted, Model, ModelState, Params, Precision, Schema, storage_dtype
from learnlab.interfaces.mesh import replicate
from learnlab.interfaces.passes import model_pass
from learnlab.models.layers import Hidden, unchanged
from learnlab.models.structure import Mode, Structure
from learnlab.settings import Component

MAX_PARAMETERS = 2**32


class PureNetwork(Component):
    """By default batch norm keeps no running averages.

    Those belong to past iterates. `statistics` measures them afresh at the parameters being evaluated.
    """

    model: Model
    schema: Schema
    precision: Precision
    graph: Structure

    @property
    def parameters(self) -> int:
        return sum(math.prod(leaf.shape) for leaf in jax.tree.leaves(self.graph.params))

    @property
    def has_hidden_layer(self) -> bool:
        return self.graph.behaviour.has_hidden_layer

    @property
    def has_statistics(self) -> bool:
        """Whether it has batch norm."""
        return self.graph.has_batch_norm

    def init(self, key: Array) -> Params:
        # Drawn in float32, so that a seed gives the same start at every precision.
        return cast_reals(self.graph.build(self.model, key)[0], storage_dtype(self.precision))

    def init_state(self, key: Array) -> ModelState:
        if not self.graph.state:
            return {}
        return cast_reals(self.graph.build(self.model, key)[1], storage_dtype(self.precision))

    def train_scores(
        self, params: Params, x: Array, hidden: Hidden, state: ModelState = None, key: Array | None = None
    ) -> Array:
        """Logits in training mode, with the module's random streams drawn from `key`."""
        return self._apply(params, state or {}, x, hidden, key, "train")[0]

    def next_state(
        self, params: Params, x: Array, hidden: Hidden, state: ModelState, key: Array
    ) -> ModelState:
        """The state that `train_scores` leaves."""
        return optax.tree.cast_like(self._apply(params, state, x, hidden, key, "train")[1], state)

    def scores(self, params: Params, statistics: ModelState, x: Array) -> Array:
        """Logits in evaluation mode."""
        return self._apply(params, statistics, x, unchanged, None, "eval")[0]

    def statistics(self, params: Params, x: Array, state: ModelState = None) -> ModelState:
        """All that `scores` needs beside the parameters: the state, and batch norm's statistics on `x`."""
        if not self.graph.measures_statistics:
            return state or {}
        measured = self._apply(params, state or {}, x, unchanged, None, "measure")[1]
        flat = traverse_util.flatten_dict(measured) | traverse_util.flatten_dict(state or {})
        return traverse_util.unflatten_dict(flat)

    def _apply(
        self, params: Params, state: ModelState, x: Array, hidden: Hidden, key: Array | None, mode: Mode
    ) -> tuple[Array, ModelState]:
        params, x = cast_reals(
            (params, x), "float32" if self.precision == "tensorfloat32" else self.precision
        )
        params = {
            name: own if name == self.model.gathers_itself else replicate(own) for name, own in params.items()
        }
        scores, state = self.graph.apply(params, state, x, hidden, key, mode)
        scores = model_pass(scores.astype(storage_dtype(self.precision)), len(x))
        if self.model.mup_growth.width != 1 and self.graph.has_tied_head:  # muP's multiplier
            scores /= self.model.mup_growth.width
        return scores, state


class FittedNetwork(Fitted):
    network: PureNetwork
    statistics: ModelState  # see PureNetwork.statistics

    def __call__(self, x: Array) -> Array:
        return self.network.scores(self.params, self.statistics, x)

    @property
    def takes_sparse(self) -> bool:
        return self.network.model.takes_sparse

    def arrays(self) -> dict[str, Any]:
        return {"params": self.params, "statistics": self.statistics}


def cast_reals(tree: Any, dtype: Any) -> Any:
    """Whole numbers stay whole."""
    return jax.tree.map(
        lambda leaf: leaf.astype(dtype) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf, tree
    )


@functools.lru_cache(maxsize=64)
def make_network(
    model: Model, schema: Schema, precision: Precision, running_statistics: bool = False
) -> PureNetwork:
    """Refuses a model that is too large, cannot take these inputs, or gives logits of the wrong shape."""
    name = f"model={type(model).__name__.lower()}"
    model.check_needs(name, Context(schema))
    graph = Structure(model, schema, running_statistics)
    network = PureNetwork(model=model, schema=schema, precision=precision, graph=graph)
    if network.parameters > MAX_PARAMETERS:
        raise Refusal(
            f"The model would have {network.parameters:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
            "Lower model.hidden, model.channels or model.width; under adaboost, also optimizer.max_rounds."
        )
    if (shape := graph.behaviour.score_shape) != (2, *schema.score_shape):
        found = "something other than one array" if shape is None else f"logits of shape {shape}"
        targets = f" at each of {schema.positions} positions" if schema.positions else ""
        raise Refusal(
            f"For 2 examples, {name} returns {found}. The loss needs {(2, *schema.score_shape)}, since "
            f"the task is {schema.task}{targets}: see `schema.score_shape`."
        )
    return network
