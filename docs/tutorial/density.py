"""A workload with no labels: a Gaussian's mean and scale, fitted to draws from N(mean, 0.5^2)."""

import jax
import jax.numpy as jnp
from flax import nnx

METRIC, MAXIMIZE, COMBINE = "likelihood", ["likelihood"], {"surprise": "max"}


class Gaussian(nnx.Module):
    def __init__(self):
        self.mean, self.log_scale = nnx.Param(jnp.zeros(())), nnx.Param(jnp.zeros(()))


def model():
    return Gaussian()


def batch(key, size, mean=2.0):
    return mean + 0.5 * jax.random.normal(key, (size,))


def loss(model, batch):
    return -jax.scipy.stats.norm.logpdf(batch, model.mean[...], jnp.exp(model.log_scale[...]))


def metrics(model, batch):
    return {"likelihood": jnp.exp(-loss(model, batch)), "surprise": loss(model, batch)}
