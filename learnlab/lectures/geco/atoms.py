"""The search for the unit along which the risk falls fastest.

`x` holds one input a row, and `slopes` the derivative of each example's loss in its score, divided by the
number of examples. The risk's derivative in the coefficient of a new unit is then slopes . unit(x).
"""

import jax
import jax.numpy as jnp
from jax import Array


def moment(x: Array, slopes: Array) -> Array:
    """M = sum_i slopes_i x_i x_i', so that the derivative for the unit (v.x)^2 is v'Mv."""
    return (x * slopes[:, None]).T @ x


def dominant(matrix: Array) -> Array:
    """The unit eigenvector whose eigenvalue is greatest in absolute value."""
    values, vectors = jnp.linalg.eigh(matrix)
    return oriented(vectors[:, jnp.argmax(abs(values))])


def oriented(vectors: Array) -> Array:
    """Give each column a positive largest entry, so that no result depends on an eigensolver's signs."""
    largest = jnp.take_along_axis(vectors, jnp.argmax(abs(vectors), axis=0, keepdims=True), axis=0)
    return jnp.where(largest < 0, -vectors, vectors)


def cubic(x: Array, slopes: Array, key: Array, restarts: int, sweeps: int) -> Array:
    """Unit vectors u, v, s, stacked, with a large |slopes . (u.x)(v.x)(s.x)|.

    Its maximum is a tensor's spectral norm, which is hard to compute. So each restart draws s, takes
    the best u = v for it, and then maximizes over s, u and v in turn.
    """

    def best(first: Array, second: Array, old: Array) -> Array:
        found = (slopes * (first @ x.T) * (second @ x.T)) @ x
        length = jnp.linalg.norm(found, axis=1, keepdims=True)
        return jnp.where(length > 0, found / length, old)

    def sweep(_: Array, vectors: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        u, v, s = vectors
        s = best(u, v, s)
        u = best(v, s, u)
        return u, best(u, s, v), s

    s = jax.random.normal(key, (restarts, x.shape[1]), jnp.float32).astype(x.dtype)
    s /= jnp.linalg.norm(s, axis=1, keepdims=True)
    u = jax.lax.map(lambda s: dominant(moment(x, slopes * (x @ s))), s)
    found = jnp.stack(jax.lax.fori_loop(0, sweeps, sweep, (u, u, s)))
    scores = abs(jnp.prod(found @ x.T, axis=0) @ slopes)
    # Restarts often reach one unit with its factors reordered: rounding must not choose between them.
    return found[:, jnp.argmax(scores >= (1 - 1e-4) * scores.max())]
