"""The greatest curvature that a step meets at initialization, which gives a stable learning rate."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from learnlab.data.normalization import Normalizer, raw_inputs
from learnlab.data.sparse import SparseMatrix
from learnlab.interfaces import Params, storage_dtype
from learnlab.models.layers import unchanged
from learnlab.workloads.blocks import host_blocks
from learnlab.workloads.risk import EmpiricalRisk

MOST_ROWS = 2048
ITERATIONS = 12


def batch_curvature(problem: EmpiricalRisk, batch_size: int | None) -> float:
    """A linear model's follows from its constants. A network's is found by power iteration on one batch."""
    size, facts = problem.size, problem.facts
    if facts.smoothness and facts.example_smoothness:
        share = (size - batch_size) / (batch_size * (size - 1)) if batch_size else 0
        return share * facts.example_smoothness + (1 - share) * facts.smoothness
    x, y = problem.data.train
    rows = np.arange(min(batch_size or size, MOST_ROWS))
    if batch_size:  # sooner or later a batch holds the input that lies furthest out
        rows[-1] = _furthest(x, problem.data.normalizer)
    dtype = storage_dtype(problem.precision)
    chosen = x[rows]
    if isinstance(x, SparseMatrix):
        chosen = chosen.take(np.arange(len(rows))) if problem.sparse_batches else np.asarray(chosen)

    def top_eigenvalue(x: Array, y: Array, start: Params, normalizer: Normalizer) -> Array:
        key, inputs = jax.random.key(0), normalizer(raw_inputs(x, dtype))
        params, state = replace(problem, start=start).init(key), problem.init_state(key)

        def loss(params: Params) -> Array:
            return problem.criterion(
                problem.network.train_scores(params, inputs, unchanged, state, key), y
            ).mean()

        bend = jax.linearize(jax.grad(loss), params)[1]

        def iterate(direction: Params, _: None) -> tuple[Params, Array]:
            bent = bend(direction)
            length = optax.tree.norm(bent)
            return optax.tree.scale(1 / jnp.maximum(length, 1e-30), bent), length

        direction = jax.tree.map(
            lambda leaf: jnp.cos(jnp.arange(leaf.size, dtype=leaf.dtype)).reshape(leaf.shape), params
        )
        return jax.lax.scan(iterate, direction, length=ITERATIONS)[1][-1]

    normalizer = problem.data.normalizer
    jitted = jax.jit(lambda x, y, start, moments: top_eigenvalue(x, y, start, replace(normalizer, **moments)))
    return float(jitted(chosen, y[rows], problem.start, {"mean": normalizer.mean, "scale": normalizer.scale}))


def _furthest(x: np.ndarray | SparseMatrix, normalizer: Normalizer) -> int:
    if isinstance(x, SparseMatrix):
        return int(
            replace(normalizer, kind="standard" if normalizer.kind == "standard" else "none")
            .squared_lengths(x)
            .argmax()
        )
    mean, scale = (normalizer.mean, normalizer.scale) if normalizer.kind == "standard" else (0, 1)
    lengths = [
        np.square((raw_inputs(x[rows[:real]], np.float64) - mean) / scale).reshape(real, -1).sum(axis=1)
        for rows, real in host_blocks(len(x), 4096)
    ]
    return int(np.concatenate(lengths).argmax())
