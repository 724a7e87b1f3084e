"""A weighted vote of binary classifiers of one architecture: F(x) = sum_t a_t sign(f_t(x))."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from learnlab.interfaces import Context, Model, Schema
from learnlab.interfaces.declarations import require
from learnlab.interfaces.needs import ONE_TARGET
from learnlab.models.layers import Hidden
from learnlab.models.structure import Structure


class Ensemble(Model):
    """It has room for `size` members, stacked along a leading axis. It starts empty, with every vote zero."""

    member: Model
    size: int

    def module(self, schema: Schema, rngs: nnx.Rngs) -> nnx.Module:
        return _Module(self, schema, rngs)

    def unused_keys(self, *context: Any) -> dict[str, str]:
        return self.member.unused_keys(*context)


def sign(scores: Array) -> Array:
    return jnp.where(scores > 0, 1, -1).astype(scores.dtype)


class _Module(nnx.Module):
    def __init__(self, model: Ensemble, schema: Schema, rngs: nnx.Rngs) -> None:
        require([ONE_TARGET], "An ensemble", Context(schema))
        model.member.check_needs(f"model={type(model.member).__name__.lower()}", Context(schema))
        self.members = model.member.module(schema, rngs)
        one = nnx.state(self.members, nnx.Param)
        stacked = jax.tree.map(lambda leaf: jnp.zeros((model.size, *leaf.shape), leaf.dtype), one)
        nnx.update(self.members, stacked)
        self.votes = nnx.Param(jnp.zeros(model.size, jnp.float32))
        self.structure = Structure(model.member, schema, running_statistics=False)
        self.outputs = schema.outputs

    def __call__(self, x: Array, hidden: Hidden) -> Array:
        graph, (members, shared) = nnx.graphdef(self.members), nnx.state(self.members, nnx.Param, ...)

        def add(total: Array, voter: tuple[Array, Any]) -> tuple[Array, None]:
            vote, member = voter

            def voted() -> Array:
                module = nnx.merge(graph, member, shared, copy=True)
                return total + vote * sign(self.structure.evaluate(module, x, hidden))

            return jax.lax.cond(vote != 0, voted, lambda: total), None

        dtype = jnp.promote_types(self.votes.dtype, "float32")  # as a member's logits are under bfloat16
        return jax.lax.scan(add, jnp.zeros((len(x), self.outputs), dtype), (self.votes[...], members))[0]
