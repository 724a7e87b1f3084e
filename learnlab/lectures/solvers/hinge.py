"""Minimizes mean hinge(y (phi(x).w + b)) + (lam/2) |w|^2, with b unpenalized, for each column of signs y.

It is ADMM on the split z = Phi w + b: a ridge regression, whose matrix is diagonalized once, alternates with
the hinge's proximal step. The multipliers are dual variables, so it stops on a duality gap.
On a sparse matrix the regression is solved roughly, from the last solution. The gap holds all the same.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.errors import Refusal
from learnlab.interfaces import Loss, Scalar, Schema
from learnlab.lectures.solvers.blocks import Blocks, OneBlock, ratio
from learnlab.workloads.iterations import Announcer
from learnlab.workloads.solver import Fitting

RELAXATION = 1.6
INNER_STEPS = 8  # of conjugate gradients, in each iteration on a sparse matrix


class OneVsRest(Loss):
    """The sum over classes of the hinge loss of that class against the rest."""

    def prepare(self, schema: Schema) -> Loss:
        if not schema.classifies:
            raise Refusal("An SVM separates classes, and the task is regression. Use model=kernel_ridge.")
        return self

    def __call__(self, scores: Array, y: Array) -> Array:
        return jax.nn.relu(1 - signs(y, scores.shape[1]) * scores).sum(axis=1)


def signs(y: Array, outputs: int) -> Array:
    return y[:, None] if outputs == 1 else jnp.where(y[:, None] == jnp.arange(outputs), 1, -1)


class Separator(NamedTuple):
    w: Array
    b: Array
    report: dict[str, Any]


class _Iterate(NamedTuple):
    done: Array  # iterations
    w: Array
    b: Array
    gap: Array  # of (w, b), relative to its objective
    rho: Array
    z: Array
    alpha: Array
    pull_z: Array  # mean of z_i (phi_i, 1)
    pull_alpha: Array  # mean of y_i alpha_i (phi_i, 1)


def separate(
    problem: Fitting, rows: Blocks, basis: Array | None, tolerance: Scalar, iterations: int
) -> Separator:
    """The features are `rows @ basis`, or the rows themselves."""

    def into(vectors: Array) -> Array:
        return vectors if basis is None else basis.T @ vectors

    def centred_gram(block: Array, y: Array) -> Array:
        features = into((block - centre).T) * jnp.abs(y[:, 0])
        return features @ features.T

    lam = problem.l2
    y = rows.cut(signs(problem.data.train.y, problem.schema.outputs).astype(problem.dtype))
    centre = rows.mean(lambda block, y: (jnp.abs(y[:, :1]).T @ block)[0], y)
    if isinstance(rows, OneBlock):
        ridge, features = functools.partial(_by_conjugate_gradients, rows.matrix, centre), len(centre)
    else:
        spectrum, vectors = jnp.linalg.eigh(rows.mean(centred_gram, y))
        ridge, features = functools.partial(_by_eigenvectors, jnp.maximum(spectrum, 0), vectors), len(vectors)
    announcer = Announcer("duality_gap", tolerance, iterations, rows.size * len(centre))

    def centred(pull: Array) -> Array:
        return into(pull[:-1] - centre[:, None] * pull[-1])

    def iterate(state: _Iterate) -> _Iterate:
        announcer.announce(state.done, state.gap.max())
        rho = state.rho
        pull = state.pull_z + state.pull_alpha / rho
        w = ridge(centred(pull), lam / rho, state.w)
        weights = w if basis is None else basis @ w
        b = pull[-1] - centre @ weights

        def visit(
            block: Array, y: Array, z: Array, alpha: Array
        ) -> tuple[tuple[Array, ...], tuple[Array, Array]]:
            present, margins = jnp.abs(y), y * (block @ weights + b)
            aim = RELAXATION * margins + (1 - RELAXATION) * y * z - alpha / rho
            alpha = present * jnp.clip(rho * (1 - aim), 0, 1)
            z = y * (aim + alpha / rho)
            columns = jnp.concatenate([z, alpha * (y > 0), alpha * (y < 0)], axis=1)
            pulls = jnp.concatenate([(columns.T @ block).T, columns.sum(axis=0, keepdims=True)])
            return (pulls, jnp.sum(present * jax.nn.relu(1 - margins), axis=0)), (z, alpha)

        (pulls, loss), (z, alpha) = rows.sweep(visit, y, state.z, state.alpha)
        pull_z, plus, minus = jnp.split(pulls / rows.size, 3, axis=1)
        primal = loss / rows.size + lam / 2 * jnp.sum(w**2, axis=0)
        # The dual needs sum(y alpha) = 0: shrink the heavier class's variables until it holds.
        mass = jnp.minimum(plus[-1], minus[-1])
        balanced = plus * jnp.where(mass > 0, mass / plus[-1], 0)
        balanced -= minus * jnp.where(mass > 0, mass / minus[-1], 0)
        dual = 2 * mass - jnp.sum(centred(balanced) ** 2, axis=0) / (2 * lam)
        # rho is best near the ratio of the two variables' sizes. It is reset ever more rarely, to converge.
        count = state.done + 1
        best = jnp.sqrt(jnp.sum(alpha**2, axis=(0, 1)) / jnp.sum(z**2, axis=(0, 1)))
        rho = jnp.where((count & (count - 1) == 0) & (best > 0), jnp.clip(best, rho / 10, rho * 10), rho)
        gap = (primal - dual) / jnp.maximum(primal, 1e-30)
        return _Iterate(count, w, b, gap, rho, z, alpha, pull_z, plus - minus)

    ones = jnp.ones(y.shape[-1], y.dtype)
    pull = jnp.zeros((len(centre) + 1, len(ones)), y.dtype)
    w = jnp.zeros((features, len(ones)), y.dtype)
    start = _Iterate(jnp.int32(0), w, 0 * ones, jnp.inf * ones, ones, 0 * y, 0 * y, pull, pull)
    end = jax.lax.while_loop(lambda s: (s.done < iterations) & (s.gap.max() > tolerance), iterate, start)
    return Separator(end.w, end.b, {"iterations": end.done, "duality_gap": end.gap.max()})


def _by_eigenvectors(spectrum: Array, vectors: Array, right: Array, shift: Array, start: Array) -> Array:
    """Solve (the features' covariance + shift) w = right, for each column."""
    return vectors @ (vectors.T @ right / (spectrum[:, None] + shift))


def _by_conjugate_gradients(x: Any, centre: Array, right: Array, shift: Array, start: Array) -> Array:
    """Likewise, with the diagonal as the preconditioner."""
    entries, means = getattr(x, "unshifted", x), jnp.full((1, len(x)), 1 / len(x), right.dtype)
    variances = means @ entries.with_values(entries.values**2) - (means @ entries) ** 2
    diagonal = jnp.maximum(variances.T, 0) + shift

    def bent(w: Array) -> Array:
        return ((x @ w - centre @ w).T @ x).T / len(x) + shift * w

    def step(_: int, state: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
        w, residual, direction, before = state
        size = jnp.sum(residual**2 / diagonal, axis=0)
        direction = residual / diagonal + ratio(size, before) * direction
        curved = bent(direction)
        length = ratio(size, jnp.sum(direction * curved, axis=0))
        return w + length * direction, residual - length * curved, direction, size

    return jax.lax.fori_loop(0, INNER_STEPS, step, (start, right - bent(start), 0 * start, 0 * shift))[0]
