"""k-means: Lloyd's iterations from k-means++ starts, keeping the best of several. It ignores the labels.

The loss is the squared distance to the nearest centre. An empty cluster keeps its centre.
"""

from dataclasses import replace
from typing import Annotated, Any, Self

import jax
import jax.numpy as jnp
import pydantic
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Fitted, Params, Schema
from learnlab.settings import Count
from learnlab.workloads.iterations import Announcer
from learnlab.workloads.solver import Fitting, Solution, Solver

MAX_CLUSTERS = 2**16


class Centres(Fitted):
    def __call__(self, x: Array) -> Array:
        """Minus the squared distance to each centre."""
        centres = self.params["centres"]
        origin = centres.mean(axis=0)  # far from the origin, the expanded square would cancel
        return -_squared_distances(x.reshape(len(x), -1) - origin, centres - origin)


class KMeans(Solver):
    needs_labels = False

    clusters: Count
    starts: Annotated[int, pydantic.Field(gt=0, le=100_000)]
    iterations: Count

    def schema(self, given: Schema) -> Schema:
        return replace(given, task="clustering", classes=tuple(range(min(self.clusters, MAX_CLUSTERS))))

    def prepare(self, problem: Fitting) -> Self:
        if self.clusters > (limit := min(problem.size, MAX_CLUSTERS)):
            raise Refusal(f"model.clusters={self.clusters} is more than {limit:,}, the most for this data.")
        return self

    def fit(self, problem: Fitting, key: Array) -> Solution:
        x = problem.inputs()
        origin = x.mean(axis=0)
        x -= origin
        starts = jax.random.split(key, self.starts), jnp.arange(self.starts)
        costs, centres, counts = jax.lax.map(lambda start: self._descend(x, *start), starts)
        best = jnp.argmin(costs)
        passes = counts.sum() + self.starts
        return Solution({"centres": centres[best] + origin}, passes, report={"iterations": counts[best]})

    def fitted(self, params: Params) -> Fitted:
        return Centres(params=params)

    def losses(self, problem: Fitting, fitted: Any, x: Array, y: Array, scores: Array) -> Array:
        return -scores.max(axis=1)

    def _descend(self, x: Array, key: Array, number: Array) -> tuple[Array, Array, Array]:
        """The cost, the centres and the iterations of start `number`."""
        pass_size = len(x) * max(x.shape[1], self.clusters)
        announcer = Announcer("centres moved", 0, self.iterations, pass_size, self.starts)

        def add_centre(nearest: Array, key: Array) -> tuple[Array, Array]:
            weights = jnp.where(jnp.isinf(nearest) | (nearest.max() == 0), 1, nearest)
            centre = x[jax.random.choice(key, len(x), p=weights / weights.sum())]
            return jnp.minimum(nearest, jnp.sum((x - centre) ** 2, axis=1)), centre

        def iterate(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            count, centres, moving = state
            announcer.announce(count, moving, number)
            nearest = _squared_distances(x, centres).argmin(axis=1)
            members = jax.nn.one_hot(nearest, self.clusters, dtype=x.dtype)
            sizes = members.sum(axis=0)[:, None]
            moved = jnp.where(sizes > 0, members.T @ x / sizes, centres)
            return count + 1, moved, jnp.any(moved != centres, axis=1).sum(dtype=jnp.int32)

        keys = jax.random.split(key, self.clusters)
        _, start = jax.lax.scan(add_centre, jnp.full(len(x), jnp.inf, x.dtype), keys)
        count, centres, _ = jax.lax.while_loop(
            lambda state: (state[0] < self.iterations) & (state[2] > 0),
            iterate,
            (jnp.int32(0), start, jnp.int32(self.clusters)),
        )
        return _squared_distances(x, centres).min(axis=1).sum(), centres, count


def _squared_distances(x: Array, centres: Array) -> Array:
    return jnp.maximum(jnp.sum(x**2, axis=1)[:, None] - 2 * x @ centres.T + jnp.sum(centres**2, axis=1), 0)
