"""Auto-PGD (Croce and Hein): PGD with momentum, whose step halves when progress stalls.

    z = project(x + size * steepest ascent);    x' = project(x + 0.75 (z - x) + 0.25 (x - x_before))

The size starts at 2 eps. At each checkpoint it is halved, and the search goes back to its best point, if
under three quarters of the steps since the last one raised the loss; or if neither the size nor the best loss
has changed.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from learnlab.attacks.search import Aim, Search, begin, is_flat, note
from learnlab.attacks.threat import Threat, steepest

NEW_SHARE = 0.75  # of a step, beside the momentum
ENOUGH_RISES = 0.75


class Point(NamedTuple):
    x: Array
    loss: Array  # (examples, 1), as are the other numbers of an example
    gradient: Array


class Apgd(NamedTuple):
    search: Search  # whose x is the next point to try
    before: Array  # the point before that
    loss: Array  # there
    best: Point
    size: Array
    rises: Array  # since the last checkpoint
    checked_loss: Array  # the best at the last checkpoint; minus infinity if the size was halved there


def checkpoints(steps: int) -> np.ndarray:
    """For each point tried, from the start: the steps since the last checkpoint if it is one, and else 0."""
    lengths, share, gap, last = np.zeros(steps + 1, np.int32), 0.22, 0.22, 0
    while (step := math.ceil(round(share * steps, 9))) <= steps:
        if step > last:
            lengths[step], last = step - last, step
        gap = max(gap - 0.03, 0.06)
        share += gap
    return lengths


def targeted_dlr(scores: Array, y: Array, target: Array) -> Array:
    """The target's logit less the label's, over the spread of the top logits. Scaling them changes nothing.

    The spread needs four classes. With fewer, it is the plain difference.
    """
    lead = Aim(target, False)(scores, y)
    if scores.shape[1] < 4:
        return lead
    top, left = [], scores
    for _ in range(4):
        top.append(left.max(axis=1))
        left = jnp.where(jnp.arange(scores.shape[1]) == left.argmax(axis=1)[:, None], -jnp.inf, left)
    return lead / (top[0] - (top[2] + top[3]) / 2 + 1e-12)


def start(threat: Threat, origin: Array, noise: Array) -> Apgd:
    """From the ball's edge, in the direction of some noise. Inputs are rows."""
    length = jnp.linalg.norm(noise, jnp.inf if threat.norm == "linf" else 2, axis=1, keepdims=True)
    x, ones = threat.project(origin, origin + threat.eps * noise / length), jnp.ones_like(length)
    lowest = -jnp.inf * ones
    return Apgd(begin(x), x, lowest, Point(x, lowest, 0 * x), 2 * threat.eps * ones, 0 * ones, lowest)


def advance(
    model: Callable[[Array], Array],
    threat: Threat,
    origin: Array,
    y: Array,
    aim: Aim,
    step: Array,
    since_checkpoint: Array,
    state: Apgd,
) -> Apgd:
    """Try the next point, and step from it. An aim that is not soft has one rival, the target."""

    def objective(x: Array) -> tuple[Array, tuple[Array, Array]]:
        scores = model(x)
        losses = jnp.where(aim.soft, aim(scores, y), targeted_dlr(scores, y, aim.rivals))
        return losses.sum(), (scores, losses[:, None].astype(x.dtype))

    def either(which: Array, one: Point, other: Point) -> Point:
        return jax.tree.map(lambda a, b: jnp.where(which, a, b), one, other)

    gradient, (scores, loss) = jax.grad(objective, has_aux=True)(state.search.x)
    search = note(state.search, scores, y)._replace(flat=state.search.flat | is_flat(gradient))
    here = Point(search.x, loss, gradient)
    best = either(loss > state.best.loss, here, state.best)
    rises = state.rises + (step > 0) * (loss > state.loss)

    is_checkpoint = since_checkpoint > 0
    halves = is_checkpoint & ((rises <= ENOUGH_RISES * since_checkpoint) | (best.loss <= state.checked_loss))
    checked = jnp.where(is_checkpoint, jnp.where(halves, -jnp.inf, best.loss), state.checked_loss)
    size, (x, _, gradient) = jnp.where(halves, state.size / 2, state.size), either(halves, best, here)

    z = threat.project(origin, x + size * steepest(gradient, threat.norm))
    share = jnp.where(step > 0, NEW_SHARE, 1)
    moved = threat.project(origin, x + share * (z - x) + (1 - share) * (x - state.before))
    return Apgd(search._replace(x=moved), x, loss, best, size, jnp.where(is_checkpoint, 0, rises), checked)
