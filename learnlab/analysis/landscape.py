"""The training objective on two planes through the saved parameters w: F(s, t) = objective(w + s A + t B).

Permutation plane: w + A and w + B reorder the first fully connected hidden layer, and compute what w does.
Local plane: A and B are independent Gaussian directions of length `radius`.

Over all grid points p and q whose midpoint is on the grid,

    gap = max(0, max F((p + q) / 2) - (F(p) + F(q)) / 2),    nonconvexity = gap / (max F - min F),

which is 0 for a convex objective. A random plane can miss negative curvature, and the planes differ in scale.
"""

import copy
import itertools
from dataclasses import replace
from typing import Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pydantic
from jax import Array

from learnlab.analysis.interface import Analysis, Findings
from learnlab.analysis.pictures import Panel, Surface
from learnlab.analysis.streaming import blocks, bound
from learnlab.analysis.subject import Subject
from learnlab.data.dataset import Split
from learnlab.errors import Refusal
from learnlab.interfaces import Batch, Params
from learnlab.models.cnn import Cnn
from learnlab.models.mlp import Mlp
from learnlab.settings import Count, Positive, Seed
from learnlab.workloads.needs import TRAINED_MODEL


class Landscape(Analysis):
    requires = (TRAINED_MODEL,)

    points: Annotated[int, pydantic.Field(ge=5, le=101)]
    radius: Positive
    limit: Count | None
    seed: Seed

    def __call__(self, subject: Subject) -> Findings:
        if self.points % 4 != 1:
            raise Refusal(
                f"analysis.points={self.points} would leave the minima off the grid. "
                "Use one more than a multiple of 4, such as 21."
            )
        model, split = subject.risk(self.name).network.model, subject.split("train", self.limit)
        params = jax.tree.map(np.asarray, subject.predictor.fitted.params)
        rng = np.random.RandomState(self.seed)
        planes: dict[str, Any] = {
            "local": ([_direction(params, self.radius, rng) for _ in range(2)], (-1, 1), [(0, 0)])
        }
        if isinstance(model, Mlp) and type(model) in (Mlp, Cnn) and model.hidden and model.hidden[0] >= 3:
            moves = [
                optax.tree.sub(_reordered(params, order), params) for order in _orders(model.hidden[0], rng)
            ]
            planes = {"permutation": (moves, (-0.5, 1.5), [(0, 0), (1, 0), (0, 1)])} | planes
        summary: dict[str, Any] = {"examples": len(split.y)}
        panels: list[Panel] = []
        heights = _surveyor(subject, split)
        for name, (directions, ends, marks) in planes.items():
            steps = np.linspace(ends[0], ends[1], self.points)
            values = heights(directions, steps)
            if not np.isfinite(values).all():
                raise Refusal(f"The objective overflows on the {name} plane. Lower analysis.radius.")
            gap, measure = nonconvexity(values)
            summary |= {
                f"{name}_nonconvexity": measure,
                f"{name}_gap": gap,
                f"{name}_range": np.ptp(values),
                f"{name}_length": optax.tree.norm(directions[0]),
                f"{name}_plane": {"steps": steps, "objective": values},
            }
            title = f"{name.capitalize()} plane: non-convexity {measure:.2f}"
            panels.append(Surface(title, "objective", steps, values, marks))
        warning = "The permutation plane needs an mlp or cnn whose first model.hidden has 3 units or more."
        table = subject.table(split, subject.scores(split))
        return Findings(summary, table, {self.name: panels}, () if "permutation" in planes else (warning,))


def nonconvexity(values: np.ndarray) -> tuple[float, float]:
    """The gap, and its share of the range; 0 on a flat slice."""
    gap = 0.0
    for i, j in np.ndindex(values.shape):
        down, across = min(i, values.shape[0] - 1 - i), min(j, values.shape[1] - 1 - j)
        around = values[i - down : i + down + 1, j - across : j + across + 1]
        gap = max(gap, values[i, j] - (around + around[::-1, ::-1]).min() / 2)
    return gap, gap / np.ptp(values) if gap else 0.0


def _surveyor(subject: Subject, split: Split) -> Any:
    """F on a grid. Batch norm keeps the statistics of the saved model."""
    problem = subject.risk("landscape")

    def total(predictor: Any, directions: Any, s: Array, t: Array, batch: Batch, real: Array) -> Array:
        params = jax.tree.map(lambda w, a, b: w + s * a + t * b, predictor.fitted.params, *directions)
        scores = replace(predictor, fitted=replace(predictor.fitted, params=params))(batch.x)
        losses = problem.criterion(scores, batch.y) + problem.penalty(params)
        return jnp.sum(losses, where=jnp.arange(len(losses)) < real)

    compiled = bound(total, subject.predictor)

    def heights(directions: Any, steps: np.ndarray) -> np.ndarray:
        directions, sums = jax.device_put(directions), np.zeros(len(steps) ** 2)
        for batch, real in blocks(split, subject.dtype):
            batch, points = jax.device_put(batch), itertools.product(steps.tolist(), repeat=2)
            sums += np.array([compiled(directions, s, t, batch, real) for s, t in points])
        return sums.reshape(len(steps), -1) / len(split.y)

    return heights


def _direction(params: Params, length: float, rng: np.random.RandomState) -> Params:
    draw = jax.tree.map(lambda leaf: rng.standard_normal(leaf.shape).astype(leaf.dtype), params)
    return optax.tree.scale(length / optax.tree.norm(draw), draw)


def _orders(width: int, rng: np.random.RandomState) -> list[np.ndarray]:
    """Two orders that differ from the identity and from each other."""
    found = {tuple(range(width)): None}
    while len(found) < 3:
        found[tuple(rng.permutation(width).tolist())] = None
    return [np.array(order) for order in list(found)[1:]]


def _reordered(params: Params, order: np.ndarray) -> Params:
    params = copy.deepcopy(params)
    layers = params.get("head", params)["layers"]
    layers[0] = {"kernel": layers[0]["kernel"][:, order], "bias": layers[0]["bias"][order]}
    layers[1]["kernel"] = layers[1]["kernel"][order]
    return params
