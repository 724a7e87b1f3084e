"""Newton's method for the coefficients of fixed features, which may be collinear."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from learnlab.interfaces import Scalar

MAX_ITERATIONS = 25  # reached only where no minimum exists, as for separable classes with no penalty
HALVINGS = 16


def newton(
    features: Array, risk: Callable[[Array], Array], l2: Scalar, start: Array, quadratic: bool
) -> tuple[Array, Array]:
    """Minimize risk(features @ w) + (l2 / 2) |w|^2 from `start`. Returns w and the iterations taken.

    `risk` is a sum of one convex term a score. If it is `quadratic`, one iteration is exact.
    """
    eps = float(jnp.finfo(start.dtype).eps)
    lengths = jnp.append(0.5 ** jnp.arange(HALVINGS), 0).astype(start.dtype)

    def iterate(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        w, count, _ = carry
        scores = features @ w
        slopes, curvatures = jax.jvp(jax.grad(risk), (scores,), (jnp.ones_like(scores),))
        gradient = slopes @ features + l2 * w
        hessian = (features * curvatures[:, None]).T @ features + l2 * jnp.eye(len(w), dtype=w.dtype)
        # A unit diagonal keeps the rank cut-off from discarding features that are merely small.
        scale = jnp.where(hessian.diagonal() > 0, hessian.diagonal() ** -0.5, 0)
        values, vectors = jnp.linalg.eigh(scale[:, None] * hessian * scale)
        inverse = jnp.where(values > 10 * eps * values[-1], 1 / values, 0)
        step = -scale * (vectors @ (inverse * ((scale * gradient) @ vectors)))
        decrement, change = -gradient @ step, features @ step
        tried = jax.vmap(lambda t: risk(scores + t * change) + l2 / 2 * jnp.sum((w + t * step) ** 2))(lengths)
        value = tried[-1]
        enough = tried <= value * (1 + 8 * eps) - 1e-4 * lengths * decrement
        length = jnp.max(lengths, where=enough, initial=0)
        done = (length == 0) | (decrement <= eps**0.6 * jnp.maximum(value, eps)) | quadratic
        return jnp.where(length > 0, w + length * step, w), count + 1, done

    w, count, _ = jax.lax.while_loop(
        lambda carry: ~carry[2] & (carry[1] < MAX_ITERATIONS),
        iterate,
        (start, jnp.array(0), jnp.array(False)),
    )
    return w, count
