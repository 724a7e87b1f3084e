"""A physics-informed network for Burgers' equation, u_t + u u_x = nu u_xx, on 0 <= x <= 2 and 0 <= t <= 1."""

import jax
import jax.numpy as jnp
from flax import nnx

METRIC, MAXIMIZE = "error", []
VISCOSITY = 0.05


def solution(x, t):
    """By the Cole-Hopf transformation. It gives the initial and boundary values, and the error."""
    decay = jnp.exp(-VISCOSITY * jnp.pi**2 * t)
    return 2 * VISCOSITY * jnp.pi * decay * jnp.sin(jnp.pi * x) / (1.1 + decay * jnp.cos(jnp.pi * x))


def model(rngs, width=24, depth=3):
    hidden = [nnx.Linear(width if number else 2, width, rngs=rngs) for number in range(depth)]
    return nnx.Sequential(
        *(part for layer in hidden for part in (layer, nnx.tanh)), nnx.Linear(width, 1, rngs=rngs)
    )


def batch(key, size):
    x, t = jax.random.uniform(key, (2, size))
    return 2 * x, t


def field(model, x, t):
    return model(jnp.stack([x - 1, 2 * t - 1], axis=-1))[:, 0]


def loss(model, batch):
    (x, t), ones = batch, jnp.ones_like(batch[0])

    def with_slope(x):
        return jax.jvp(lambda x: field(model, x, t), [x], [ones])

    (u, u_x), (_, u_xx) = jax.jvp(with_slope, [x], [ones])
    u_t = jax.jvp(lambda t: field(model, x, t), [t], [ones])[1]
    # Every other point is moved to the start, and the rest to the nearer end.
    is_initial = jnp.arange(len(x)) % 2 == 0
    edge = jnp.where(is_initial, x, 2 * jnp.round(x / 2)), jnp.where(is_initial, 0, t)
    return jnp.square(u_t + u * u_x - VISCOSITY * u_xx) + jnp.square(field(model, *edge) - solution(*edge))


def metrics(model, batch):
    return {"error": jnp.abs(field(model, *batch) - solution(*batch))}
