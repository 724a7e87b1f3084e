"""A workload in JAX: a network u with u' = cos x and u(0) = 0."""

import jax
import jax.numpy as jnp
from flax import nnx


def model(rngs, width=32):
    return nnx.Sequential(nnx.Linear(1, width, rngs=rngs), nnx.tanh, nnx.Linear(width, 1, rngs=rngs))


def batch(key, size):
    return jax.random.uniform(key, (size, 1), maxval=6.0)


def loss(model, batch):
    slope = jax.grad(lambda x: model(x).sum())(batch)
    return jnp.mean((slope - jnp.cos(batch)) ** 2) + model(jnp.zeros((1, 1)))[0, 0] ** 2


def metrics(model, batch):
    return {"error": jnp.abs(model(batch) - jnp.sin(batch)).mean()}
