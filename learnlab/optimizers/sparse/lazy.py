"""Weights that are brought up to date only when an example has their feature.

Every step moves every weight by the penalty, and in SAGA, SAG and SVRG by a mean gradient a as well:

    w <- shrink(rho w - lr a, lr l1),    rho = 1 - lr l2

While no example has the feature, its a is constant, so any number of these idle steps has a closed form. A
step whose batch adds u to that direction is the idle step from w - lr u / rho. So a step only adds to its own
features' rows, and leaves its idle part for later with the rest.

A table has a row for each feature: its w, its a if there is one, and the clock at which w was up to date. One
row is one read from memory. A clock is the sum of two floats, since one float32 would lose steps.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.interfaces import Params, Problem, Scalar
from learnlab.optimizers.sparse.rows import Layer, Rows, has_sparse_steps

LEAST_RHO = 0.5  # below this, dividing by rho costs precision, and the ordinary step is used


def can_be_lazy(problem: Problem, lr: float) -> bool:
    return has_sparse_steps(problem) and 1 - lr * float(problem.l2) >= LEAST_RHO


def table_of(*parts: Params) -> Layer:
    """From the weights and any a, with its clocks at zero."""

    def joined(*arrays: Array) -> Array:
        return jnp.concatenate([*arrays, jnp.zeros((*arrays[0].shape[:-1], 2), arrays[0].dtype)], axis=-1)

    return jax.tree.map(joined, *(part["output"] for part in parts))


def later(clock: Array, by: Scalar) -> Array:
    """The second float gathers what the first rounds away."""
    carried = clock[1] + by
    total = clock[0] + carried
    return jnp.stack([total, carried - (total - clock[0])])


def since(clock: Array, rows: Array) -> Array:
    return (clock[0] - rows[..., -2:-1]) + (clock[1] - rows[..., -1:])


def stamped(clock: Array, *parts: Array) -> Array:
    """Rows of a table, which are up to date."""
    return jnp.concatenate([*parts, jnp.broadcast_to(clock, (*parts[0].shape[:-1], 2))], axis=-1)


class Drifting(NamedTuple):
    """A table of w and a, under constant steps. Its clock counts them."""

    table: Layer
    clock: Array
    lr: Array
    l2: Array
    l1: Array | None

    @classmethod
    def of(cls, problem: Problem, lr: Scalar, w: Params, a: Params) -> "Drifting":
        table = table_of(w, a)
        dtype = table["kernel"].dtype
        l1 = jnp.asarray(problem.l1, dtype) if problem.has_l1 else None
        return cls(table, jnp.zeros(2, dtype), jnp.asarray(lr, dtype), jnp.asarray(problem.l2, dtype), l1)

    def weights(self) -> Params:
        return {"output": jax.tree.map(lambda rows: self._w(self._up_to_date(rows)), self.table)}

    def read(self, rows: Rows) -> tuple["Drifting", Array]:
        """With the batch's features up to date; and its logits."""
        table = rows.changed(self.table, self._up_to_date)
        return self._replace(table=table), rows.scores(table, self._w)

    def stepped(self, rows: Rows, direction: Array, change: Array) -> "Drifting":
        """After `read`: step along a + X' direction, and add X' change to a."""
        ahead = self.lr * (change - direction) / (1 - self.lr * self.l2)
        factors = jnp.concatenate([ahead, change, jnp.zeros((len(change), 2), change.dtype)], axis=1)
        return self._replace(table=rows.added(self.table, factors), clock=later(self.clock, 1))

    def _up_to_date(self, rows: Array) -> Array:
        w, a, steps = self._w(rows), self._a(rows), since(self.clock, rows)
        threshold = None if self.l1 is None else self.lr * self.l1
        return stamped(self.clock, idle(w, steps, self.lr * self.l2, self.lr * a, threshold), a)

    def _w(self, rows: Array) -> Array:
        return rows[..., : rows.shape[-1] // 2 - 1]

    def _a(self, rows: Array) -> Array:
        return rows[..., rows.shape[-1] // 2 - 1 : -2]


def idle(w: Array, steps: Array, decay: Array, drift: Array, threshold: Array | None) -> Array:
    """The result of so many steps w <- shrink((1 - decay) w - drift, threshold)."""
    rate = -jnp.log1p(-decay)

    def affine(w: Array, pull: Array, steps: Array) -> Array:
        """Of so many steps w <- (1 - decay) w - pull."""
        return w - (decay * w + pull) * jnp.where(decay > 0, -jnp.expm1(-rate * steps) / decay, steps)

    if threshold is None:
        return affine(w, drift, steps)
    # Mirrored so that it starts at u >= 0. It stays positive for some steps, takes one to zero or across it,
    # and then stays at zero or goes on down.
    sign = jnp.where(w == 0, jnp.where(drift > 0, -1, 1), jnp.sign(w))
    u, drift = sign * w, sign * drift
    pull = drift + threshold
    crossing = jnp.where(decay > 0, jnp.log1p(decay * u / pull) / rate, u / pull)
    before = jnp.where(pull > 0, jnp.minimum(steps, jnp.floor(crossing)), steps)
    u = affine(u, pull, before)
    across = jnp.minimum((1 - decay) * u - drift + threshold, 0)
    after = jnp.minimum(affine(across, drift - threshold, jnp.maximum(steps - before - 1, 0)), 0)
    return sign * jnp.where(steps > before, after, u)
