"""The proximal map of an l1 penalty, and how far a linear model is from the optimum under one."""

import jax
import jax.numpy as jnp
import optax
from jax import Array

from learnlab.interfaces import Batch, Metrics, Params, Scalar
from learnlab.losses import KNOWN_LOSSES
from learnlab.workloads.blocks import over_blocks
from learnlab.workloads.risk import EmpiricalRisk


def shrunk(w: Params, by: Scalar) -> Params:
    """Each number moved this far toward zero, and no further."""
    return jax.tree.map(lambda leaf: leaf - jnp.clip(leaf, -by, by), w)


def after_l1(problem: EmpiricalRisk, w: Params, lr: Scalar) -> Params:
    """The proximal step of the problem's l1 penalty, if it has one."""
    return shrunk(w, lr * problem.l1) if problem.has_l1 else w


def summed_loss(problem: EmpiricalRisk, w: Params, batch: Batch) -> Array:
    """Rows past the end of the data are padding, and add nothing."""
    losses = problem.criterion(problem.scores(w, batch.x), batch.y)
    return jnp.sum(losses, where=batch.rows < problem.size)


def mean_loss_and_gradient(problem: EmpiricalRisk, w: Params) -> tuple[Array, Params]:
    """Over all the training examples, without the penalties."""

    def share(w: Params, rows: Array | None) -> Array:
        return summed_loss(problem, w, problem.batch(rows)) / problem.size

    if problem.is_sparse_linear:
        return jax.value_and_grad(share)(w, None)
    zeros = optax.tree.zeros_like(w)
    start = optax.tree.sum(zeros), zeros
    return over_blocks(lambda rows: (jax.value_and_grad(share)(w, rows), None), problem.size, start=start)[0]


def l1_columns(problem: EmpiricalRisk, w: Params) -> Metrics:
    """What a proximal method logs."""
    if not problem.has_l1:
        return {}
    found: Metrics = {"nonzeros": sum(jnp.count_nonzero(leaf) for leaf in jax.tree.leaves(w))}
    is_known = problem.criterion.curvature and type(problem.criterion) in KNOWN_LOSSES
    return found | ({"duality_gap": duality_gap(problem, w)} if problem.is_linear and is_known else {})


def duality_gap(problem: EmpiricalRisk, w: Params) -> Array:
    """An upper bound on P(w) - P*, for a linear model under a convex loss that is never negative.

    The losses' derivatives at w are a dual point, of value f - w.g - |shrunk(g, l1)|^2 / (2 l2), where f is
    the mean loss and g its gradient. Scaled by s = min(1, l1 / max |g|), they are one that needs no l2, of
    value at least s (f - w.g). The better of the two is taken.
    """
    f, g = mean_loss_and_gradient(problem, w)
    l1, l2, along = problem.l1, jnp.asarray(problem.l2), optax.tree.vdot(w, g)
    steepest = jnp.stack([jnp.abs(leaf).max() for leaf in jax.tree.leaves(g)]).max()
    unused = jnp.where(steepest > l1, 1 - l1 / steepest, 0) * (f - along)
    excess = jnp.where(l2 > 0, optax.tree.norm(shrunk(g, l1), squared=True) / (2 * l2), jnp.inf)
    return problem.penalty(w) + along + jnp.minimum(unused, excess)
