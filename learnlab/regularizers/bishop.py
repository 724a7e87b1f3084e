"""Bishop's expansion of input noise as a penalty. For v ~ N(0, sigma^2 I) and Lap the Laplacian in x,

    E loss(x + v) = loss(x) + (sigma^2 / 2) Lap loss + O(sigma^4),

and for the squared loss, with residual r, Lap loss = |grad f|^2 + r Lap f, summed over the outputs.
`full` is that whole term, under any loss. `jacobian` is (sigma^2 / 2) |grad f|^2 alone: it is never negative,
and is ridge for a linear f. Under other losses than the squared it is a Jacobian penalty, not the expansion.

Either is a trace, estimated without bias along `probes` directions of random signs. With as many probes as
input coordinates, those are used instead, and the trace is exact.
"""

import math
from dataclasses import replace
from typing import Literal, Self

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.interfaces import Batch, Probe, Regularizer, Schema
from learnlab.interfaces.needs import REAL_INPUTS
from learnlab.settings import Count, NonNegative


class Bishop(Regularizer):
    requires = (REAL_INPUTS,)

    sigma: NonNegative
    terms: Literal["jacobian", "full"]
    probes: Count

    def prepare(self, schema: Schema | None) -> Self:
        super().prepare(schema)
        assert schema
        return replace(self, probes=min(self.probes, math.prod(schema.shape)))

    def example_penalty(self, batch: Batch, model: Probe, key: Array) -> Array:
        x, model = batch.x, model.with_fixed_masks()

        def along(direction: Array) -> Array:
            def slope(x: Array) -> Array:
                return jax.jvp(lambda x: model.losses(batch._replace(x=x)), (x,), (direction,))[1]

            if self.terms == "full":
                return jax.jvp(slope, (x,), (direction,))[1]
            change = jax.jvp(model.scores, (x,), (direction,))[1]
            return jnp.sum(change**2, axis=(1, 2) if model.schema.positions else 1)

        if self.probes == x[0].size:
            axes = jnp.eye(self.probes, dtype=x.dtype).reshape(-1, *x.shape[1:])
            trace = jax.vmap(lambda axis: along(jnp.broadcast_to(axis, x.shape)))(axes).sum(axis=0)
        else:
            trace = jax.vmap(along)(jax.random.rademacher(key, (self.probes, *x.shape), x.dtype)).mean(axis=0)
        return self.sigma**2 / 2 * trace
