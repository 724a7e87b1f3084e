"""PGD as an evaluation needs it: it remembers each example's worst iterate, not its last."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.attacks.threat import Threat, total
from learnlab.interfaces import Scalar
from learnlab.losses import margins


class Aim(NamedTuple):
    """What one run raises: the rivals' greatest score, or their logsumexp, less the label's score.

    With every wrong class a rival, the first is the margin loss. The second is an increasing function of
    the cross-entropy, so it has that loss's gradient direction, but never underflows as the loss does
    on a confident model. With one output, both are -y f.
    """

    rivals: Any  # (examples, outputs), true for the classes to raise
    soft: Any  # whether to take the logsumexp

    def __call__(self, scores: Array, y: Array) -> Array:
        if scores.shape[1] == 1:
            return -margins(scores, y)
        hard = jnp.max(scores, axis=1, where=self.rivals, initial=-jnp.inf)
        soft = jax.nn.logsumexp(scores, axis=1, where=self.rivals)
        return jnp.where(self.soft, soft, hard) - jnp.take_along_axis(scores, y[:, None], axis=1)[:, 0]


class Search(NamedTuple):
    x: Array  # the next point to try
    worst: Array  # the point of least margin so far
    margin: Array  # its margin
    flat: Array  # whether the gradient has been zero, or not finite, at some point


def is_flat(gradient: Array) -> Array:
    length = total(jnp.abs(gradient)).ravel()
    return (length == 0) | ~jnp.isfinite(length)


def begin(x: Array) -> Search:
    return Search(x, x, jnp.full(len(x), jnp.inf, x.dtype), jnp.zeros(len(x), bool))


def note(search: Search, scores: Array, y: Array) -> Search:
    """Take account of the logits at `search.x`."""
    margin = margins(scores, y).astype(search.margin.dtype)
    lower = margin < search.margin
    worst = jnp.where(lower.reshape(total(search.x).shape), search.x, search.worst)
    return search._replace(worst=worst, margin=jnp.where(lower, margin, search.margin))


def advance(
    model: Callable[[Array], Array],
    threat: Threat,
    size: Scalar,
    origin: Array,
    y: Array,
    aim: Aim,
    search: Search,
) -> Search:
    """Try `search.x`, and step from it."""

    def objective(x: Array) -> tuple[Array, Array]:
        scores = model(x)
        return aim(scores, y).sum(), scores

    gradient, scores = jax.grad(objective, has_aux=True)(search.x)
    flat = search.flat | is_flat(gradient)
    return note(search, scores, y)._replace(x=threat.step(origin, search.x, gradient, size), flat=flat)
