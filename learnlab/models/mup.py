"""muP's view of a model: by how much each parameter is wider and deeper than in the base model.

A weight starts at the base model's deviation, divided by the square root of its fan-in's growth; the head,
by that growth itself. Residual branches, attention logits and a tied head's logits get multipliers.
"""

import functools
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Model, Params, Role, Schema
from learnlab.interfaces.model import Growth
from learnlab.models.structure import Structure

BASE_WIDTH = 128  # without train.base_width


def under_mup(model: Model, width: int | None, depth: int | None, heads: int | None) -> Model:
    """Return `model`, told of its growth from a base model of this size."""
    name, size, width = f"model={model.option_name()}", model.mup_size(), width or BASE_WIDTH
    if size.width is None:
        raise Refusal(
            f"train.parameterization=mup needs a model with a width, and {name} has no key `width` and no "
            "hidden layer. Leave it standard, or give your model `mup_size` and `at_width`."
        )
    for key, base, own in (("base_depth", depth, size.depth), ("base_heads", heads, size.heads)):
        if base and not own:
            raise Refusal(f"{name} has no rule for train.{key}. Leave it unset.")
    if getattr(model, "pretrained", None):
        raise Refusal("model.pretrained was trained without muP. Leave train.parameterization=standard.")
    growth = Growth(
        base_width=width,
        width=size.width / width,
        depth=size.depth / depth if size.depth and depth else 1.0,
        head_width=size.width / width * heads / size.heads if size.heads and heads else 1.0,
    )
    return model if growth == Growth(width) else replace(model, _growth=growth)


@dataclass(frozen=True)
class Grown:
    """One parameter, beside its counterpart in the base model."""

    role: Role
    fans: tuple[int, int]  # fan-in and fan-out
    base_fans: tuple[int, int]
    depth: float  # the model's growth in depth, inside a residual block; otherwise 1
    base_deviation: float  # the root mean square of the base model's initial values

    @property
    def fan_in(self) -> float:
        return self.fans[0] / self.base_fans[0]

    @property
    def fan_out(self) -> float:
        return self.fans[1] / self.base_fans[1]

    def initial(self, drawn: Array) -> Array:
        """Rescale what the model's own initializer has drawn."""
        if not self.role.is_matrix or self.fans == self.base_fans or not self.base_deviation:
            return drawn
        wanted = self.base_deviation / self.fan_in ** (1 if self.role.name == "head" else 0.5)
        return drawn * (wanted / jnp.sqrt(jnp.mean(drawn**2)))


@dataclass(frozen=True)
class Widening:
    """A `Grown` for each array of the parameters. It is no pytree, so it is fixed at compilation."""

    arrays: tuple[Grown, ...]

    def initial(self, params: Params) -> Params:
        structure: Any
        leaves, structure = jax.tree.flatten(params)
        return structure.unflatten(map(Grown.initial, self.arrays, leaves))


@functools.lru_cache(maxsize=64)
def widening(model: Model, graph: Structure, schema: Schema) -> Widening:
    """For a model from `under_mup`, whose structure is `graph`."""
    base, base_graph = at_width(model, schema, model.mup_growth.base_width)
    if len({jax.tree.structure(own.params) for own in (graph, base_graph)}) > 1:
        raise Refusal(
            f"At train.base_width, model={model.option_name()} has other layers. muP needs the same."
        )
    drawn = base_graph.build(base, jax.random.key(0, impl="threefry2x32"))[0]
    arrays = []
    for (path, own), role, start in zip(
        jax.tree.leaves_with_path(graph.params), *map(jax.tree.leaves, (graph.roles, drawn)), strict=True
    ):
        is_in_block = getattr(path[0], "key", None) == model.mup_blocks
        deviation = float(np.sqrt(np.mean(np.square(np.asarray(start, np.float64)))))
        depth = model.mup_growth.depth if is_in_block else 1.0
        arrays.append(Grown(role, fans(role, own.shape), fans(role, start.shape), depth, deviation))
    return Widening(tuple(arrays))


def at_width(model: Model, schema: Schema, width: int) -> tuple[Model, Structure]:
    try:
        resized = model.at_width(width)
        return resized, Structure(resized, schema, False)
    except (Refusal, ValueError, TypeError) as error:
        raise Refusal(f"The model cannot be built at train.base_width={width}: {error}") from error


def fans(role: Role, shape: tuple[int, ...]) -> tuple[int, int]:
    *_, fan_in, fan_out = role.matrix_shape(shape)
    return fan_in, fan_out
