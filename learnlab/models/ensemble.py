"""A weighted vote of binary classifiers of one architecture: F(x) = sum_t a_t sign(f_t(x))."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from learnlab.interfaces import Budget, Model, Problem, Schema
from learnlab.models.layers import Hidden


class Ensemble(Model):
    """It has room for `size` members, stacked along a leading axis. It starts empty, with every vote zero."""

    member: Model
    size: int

    def module(self, schema: Schema, rngs: nnx.Rngs) -> nnx.Module:
        return _Module(self, schema, rngs)

    def idle(self, problem: Problem, budget: Budget) -> dict[str, str]:
        return self.member.idle(problem, budget) if hasattr(self.member, "idle") else {}


def sign(scores: Array) -> Array:
    return jnp.where(scores > 0, 1, -1).astype(scores.dtype)


class _Module(nnx.Module):
    def __init__(self, model: Ensemble, schema: Schema, rngs: nnx.Rngs) -> None:
        self.members = model.member.module(schema, rngs)
        one = nnx.state(self.members, nnx.Param)
        nnx.update(
            self.members, jax.tree.map(lambda leaf: jnp.zeros((model.size, *leaf.shape), leaf.dtype), one)
        )
        self.votes = nnx.Param(jnp.zeros(model.size, jnp.float32))

    def __call__(self, x: Array, hidden: Hidden) -> Array:
        graph, members = nnx.split(self.members)

        def add(total: Array, voter: tuple[Array, Any]) -> tuple[Array, None]:
            vote, member = voter

            def voted() -> Array:
                return total + vote * sign(nnx.merge(graph, member, copy=True)(x, hidden))

            return jax.lax.cond(vote != 0, voted, lambda: total), None

        return jax.lax.scan(add, jnp.zeros((len(x), 1), x.dtype), (self.votes[...], members))[0]
