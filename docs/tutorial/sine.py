"""A workload in JAX: a network that learns the sine."""

import jax
from flax import nnx


def model(rngs, width=32):
    return nnx.Sequential(nnx.Linear(1, width, rngs=rngs), nnx.tanh, nnx.Linear(width, 1, rngs=rngs))


def batch(key, size):
    return jax.random.uniform(key, (size, 1), maxval=6.0)


def loss(model, batch):
    return (model(batch) - jax.numpy.sin(batch)) ** 2
